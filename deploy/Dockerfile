# Build from the repository's root: docker build -f deploy/Dockerfile -t streamred .

FROM python:3.13-slim AS base
ENV NUMBA_CACHE_DIR=/tmp/kernels PATH=/opt/streamred/bin:$PATH
COPY deploy/with-kernels.sh /opt/

FROM base AS build
COPY pyproject.toml README.md LICENSE deploy/compile_kernels.py /source/
COPY streamred /source/streamred
# numba's cache goes by the sources' times, and image layers keep only whole seconds.
RUN python -m venv /opt/streamred \
    && pip install --no-cache-dir '/source[avro,protobuf]' \
    && find /opt/streamred/lib/*/site-packages/streamred -name '*.py' -exec touch -d 2020-01-01 {} + \
    && python -I -m compileall -q /opt/streamred/lib/*/site-packages/streamred \
    && sh /opt/with-kernels.sh python -I /source/compile_kernels.py \
    && chmod -R a+rX /tmp/kernels

FROM base
COPY --from=build /opt/streamred /opt/streamred
COPY --from=build /tmp/kernels /opt/kernels
RUN chmod a+r /opt/with-kernels.sh \
    && useradd --uid 10001 --create-home --home-dir /var/lib/streamred streamred
USER 10001
WORKDIR /var/lib/streamred
EXPOSE 9464
ENTRYPOINT ["sh", "/opt/with-kernels.sh", "streamred"]
CMD ["run", "/etc/streamred/config.yaml"]
