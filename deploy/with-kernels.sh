# Runs a command with the image's compiled kernels: sh with-kernels.sh COMMAND ...
set -eu

# Compiled kernels serve one kind of processor. Naming a common one makes the image portable.
case $(uname -m) in
    x86_64) processor=x86-64-v3 ;;
    *) processor=generic ;;
esac
export NUMBA_CPU_NAME="${NUMBA_CPU_NAME:-$processor}" NUMBA_CPU_FEATURES="${NUMBA_CPU_FEATURES:-}"

# numba reads only a cache that it can also write, and the root file system may be read-only.
compiled=$(dirname "$0")/kernels
if [ -d "$compiled" ]; then
    mkdir -p "$NUMBA_CACHE_DIR"
    cp -r "$compiled/." "$NUMBA_CACHE_DIR"
fi
exec "$@"
