# Build from the repository's root: docker build -f deploy/Dockerfile -t streamred .

# Compiled kernels serve one kind of processor. Naming a common one makes the image portable.
FROM python:3.13-slim AS amd64
ENV NUMBA_CPU_NAME=x86-64-v3
FROM python:3.13-slim AS arm64
ENV NUMBA_CPU_NAME=generic

FROM ${TARGETARCH} AS base
ENV NUMBA_CPU_FEATURES="" NUMBA_CACHE_DIR=/tmp/kernels PATH=/opt/streamred/bin:$PATH

FROM base AS build
COPY pyproject.toml README.md LICENSE deploy/compile_kernels.py /source/
COPY streamred /source/streamred
# numba's cache goes by the sources' times, and image layers keep only whole seconds.
RUN python -m venv /opt/streamred \
    && pip install --no-cache-dir /source \
    && find /opt/streamred/lib/*/site-packages/streamred -name '*.py' -exec touch -d 2020-01-01 {} + \
    && python -I -m compileall -q /opt/streamred/lib/*/site-packages/streamred \
    && python -I /source/compile_kernels.py \
    && chmod -R a+rX /tmp/kernels

FROM base
COPY --from=build /opt/streamred /opt/streamred
COPY --from=build /tmp/kernels /opt/kernels
RUN useradd --uid 10001 --create-home --home-dir /var/lib/streamred streamred
USER 10001
WORKDIR /var/lib/streamred
EXPOSE 9464
# numba reads only a cache that it can also write, and the root file system may be read-only.
ENTRYPOINT ["sh", "-c", "cp -r /opt/kernels /tmp/ && exec streamred \"$@\"", "streamred"]
CMD ["run", "/etc/streamred/config.yaml"]
