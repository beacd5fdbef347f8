#!/usr/bin/env bash
# Installs the built wheel, which has no video, the committed tree by its git URL, with and without
# FFmpeg's headers, and the sdist, each in a new environment outside the checkout, and runs the
# README's example and the command there.
set -euo pipefail
cd "$(dirname "$0")/.."
repository=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset LD_LIBRARY_PATH
export CARGO_TARGET_DIR=$repository/target

.venv/bin/maturin build --quiet --release --out "$work"
PATH=$repository/.venv/bin:$PATH PYTHONPATH=scripts \
    python -c 'import sys, build_backend; build_backend.build_sdist(sys.argv[1])' "$work"
awk '/^```python/ { inside = 1; next } /^```/ && inside { exit } inside' README.md >"$work/example.py"
cd "$work"
mkdir -p photos/{cats,dogs}
for name in cats/{1..40} dogs/{1..40}; do printf 'P6 2 1 255 abcdef' >"photos/$name.ppm"; done

mkdir -p videos/run
ffmpeg -v error -f lavfi -i testsrc2=d=1 videos/run/a.mp4

# The source, what asking for video must print, and any variables for pip.
check() {
    local source=$1 expected=$2
    shift 2
    echo "==> $source $*"
    rm -rf environment
    "$repository/.venv/bin/python" -m venv environment
    env "$@" environment/bin/pip install --quiet --no-cache-dir "$source"
    { environment/bin/forkless bench videos --isolate 2>&1 || true; } | grep "$expected"
    environment/bin/forkless bench photos --isolate | grep samples/s
    environment/bin/python -c 'import forkless; print(forkless.decode_image("photos/cats/1.ppm").shape)'
    # torch is borrowed from the checkout's environment, which saves installing 6 GB twice.
    packages=$(environment/bin/python -c 'import site; print(site.getsitepackages()[0])')
    dirname "$(readlink "$repository/.venv/libtorch")" >"$packages/torch.pth"
    environment/bin/python example.py
}

check "$work"/forkless-*.whl "apt-get install"
check "git+file://$repository" "apt-get install" PKG_CONFIG_LIBDIR=/nowhere
check "git+file://$repository" samples/s
check "$work"/forkless-*.tar.gz samples/s
