#!/usr/bin/env bash
# Runs the tests that reach `unsafe` code under the sanitizers: sanitize.sh [address] [thread]
# Miri suits few of them: nearly all call C, or the kernel in ways that it does not model.
set -euo pipefail
cd "$(dirname "$0")/.."
host=$(rustc -vV | sed -n 's/^host: //p')
# The sanitizers are unstable features of the stable compiler.
export RUSTC_BOOTSTRAP=1

# It uses GCC's runtime, which also serves the C code and can be loaded into Python.
address() (
    export CARGO_TARGET_DIR=$PWD/target/address
    export RUSTFLAGS="-Zsanitizer=address -Zexternal-clangrt -Clink-arg=-fsanitize=address -Cdefault-linker-libraries"
    export "CFLAGS_${host//-/_}=-fsanitize=address"
    export ASAN_OPTIONS=allocator_may_return_null=1:verify_asan_link_order=0
    # Not forkless-tch: torch-sys's build script would link that C code without the runtime.
    options=(--locked --target "$host" --workspace --exclude=forkless-{benches,examples,tch} --all-features)
    cargo build "${options[@]}" --lib --bins --tests
    # shuttle switches stacks, which the sanitizer cannot follow.
    cargo test "${options[@]}" --tests -- --skip model_tests

    export CARGO_TARGET_DIR=$CARGO_TARGET_DIR/$host
    export PYTHONPATH=$CARGO_TARGET_DIR/python
    rm -rf "$PYTHONPATH" && cp -r crates/forkless-py/python "$PYTHONPATH"
    cp "$CARGO_TARGET_DIR/debug/lib_native.so" "$PYTHONPATH/forkless/_native.abi3.so"
    # Python never frees all that it has. Tests of resident memory are left out, as that now differs.
    ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 \
        LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
        .venv/bin/python -m pytest --capture sys tests/crates/vision/test_{formats,transforms,reduced_decode}.py \
            tests/crates/video/test_video_{frames,damage}.py tests/package/torch/test_pinned.py
)

# Threads share a batch's rows and the budget's pages. The standard library's locks are rebuilt too.
thread() (
    [ -d "$(rustc --print sysroot)/lib/rustlib/src" ] || rustup component add rust-src
    # Each case of a property takes seconds here.
    PROPTEST_CASES=${PROPTEST_CASES:-24} RUSTFLAGS="-Zsanitizer=thread --cfg thread_sanitizer" \
        TSAN_OPTIONS=allocator_may_return_null=1:suppressions=$PWD/scripts/sanitize-ignored.txt \
        cargo test -Zbuild-std --locked --target "$host" --target-dir target/thread -p forkless-core --test '*'
)

[ $# -gt 0 ] || set -- address thread
for sanitizer in "$@"; do "$sanitizer"; done
