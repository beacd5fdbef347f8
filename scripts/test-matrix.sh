#!/usr/bin/env bash
# Runs the tests that matter with other versions of Python, its libraries and FFmpeg, and on Arm.
#   test-matrix.sh [NAME...]    by default all. `make test-matrix` builds what they need first.
set -euo pipefail
cd "$(dirname "$0")/.."
matrix=$PWD/target/matrix
all=(oldest newest no-gil accelerate-1.12 ffmpeg-4.4 ffmpeg-6.1 ffmpeg-7.1 ffmpeg-9 arm)
pytest=(-m pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal -p no:cacheprovider)
# These depend on Python and torch, and compare with nothing that only the pinned versions give.
portable=(
    tests/package/torch/test_versions.py
    tests/package/loader/test_like_torch.py
    tests/package/sampling/test_{resume,torchrun}.py
    tests/package/execution/test_{iterables,random_streams,worker_processes}.py
)

install() { .venv/bin/uv pip install --quiet --system-certs "$@"; }

# The name, conda's Python, the tag of the wheel, and more tests.
with_wheel() {
    local python=$matrix/$1/bin/python
    scripts/conda-env.sh "$matrix/$1" "$2"
    install --python "$python" --upgrade --requirement "tests/matrix/$1.txt"
    install --python "$python" --no-deps --reinstall dist/forkless-*-"$3"-*.whl
    .venv/bin/uv pip list --quiet --python "$python" | grep -E '^(torch|numpy|pillow|timm|accelerate|ray)'
    env -u LD_LIBRARY_PATH "$python" "${pytest[@]}" "${portable[@]}" "${@:4}"
}

with_accelerate() {
    install --python .venv/bin/python --no-deps --target "$matrix/accelerate-$1" "accelerate==$1.*"
    PYTHONPATH=$matrix/accelerate-$1 .venv/bin/python "${pytest[@]}" \
        tests/package/torch/test_frameworks.py -k accelerate
}

# That version's own `ffmpeg` command decodes the videos for comparison.
with_ffmpeg() {
    local prefix=$matrix/ffmpeg-$1 package=$matrix/package
    scripts/conda-env.sh "$prefix" "ffmpeg=$1.*=gpl*"
    (
        export CARGO_TARGET_DIR=$matrix/build
        FFMPEG_DIR=$prefix cargo build --quiet --locked --all-features \
            -p forkless-py -p forkless-cli -p forkless-harness
        rm -rf "$package"
        cp -r crates/forkless-py/python "$package"
        cp "$CARGO_TARGET_DIR/debug/lib_native.so" "$package/forkless/_native.abi3.so"
        FORKLESS_TEST_FFMPEG=$prefix/bin/ffmpeg PYTHONPATH=$package LD_LIBRARY_PATH=$prefix/lib \
            .venv/bin/python "${pytest[@]}" tests/crates/video
    )
}

# The pixel tests run under qemu. The rest, with video, is only type-checked.
on_arm() {
    local target=aarch64-unknown-linux-gnu
    scripts/setup.sh arm
    scripts/conda-env.sh "$matrix/arm" rust=1.94 "rust-std-$target=1.94"
    (
        export PATH=$matrix/arm/bin:$PATH CARGO_TARGET_DIR=$matrix/arm-build PROPTEST_CASES=64
        export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
        export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"
        cargo test --quiet --locked --target $target -p forkless-vision --tests
        FFMPEG_DIR=$PWD/target/ffmpeg/prefix BINDGEN_EXTRA_CLANG_ARGS=--sysroot=/usr/aarch64-linux-gnu \
            cargo clippy --quiet --locked --target $target --all-features -p forkless-py -- -D warnings
    )
}

if [ $# = 1 ]; then
    echo "==> $1"
    case $1 in
    oldest) with_wheel oldest python=3.10 abi3 ;;
    newest) with_wheel newest 'python=3.14.*=*_cp314' abi3 tests/package/transforms/test_deferred_images.py ;;
    no-gil) with_wheel no-gil python-freethreading=3.14 cp314t tests/package/transforms/test_deferred_images.py ;;
    accelerate-*) with_accelerate "${1#*-}" ;;
    ffmpeg-*) with_ffmpeg "${1#*-}" ;;
    arm) on_arm ;;
    *) echo "There is no $1. The names are: ${all[*]}" >&2 && exit 2 ;;
    esac
    exit
fi
[ $# != 0 ] || set -- "${all[@]}"
failed=()
for name; do "$0" "$name" || failed+=("$name"); done
[ ${#failed[@]} = 0 ] || { echo "Failed: ${failed[*]}" >&2; exit 1; }
