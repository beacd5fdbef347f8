#!/usr/bin/env bash
# Installs whatever is missing of what the build needs, and says so first.
#   setup.sh demo     the compilers, Rust, and .venv with torch
#   setup.sh          those, FFmpeg and the test tools
#   setup.sh peers    those, and the loaders that the benchmark compares with
#   setup.sh dist     the compilers, Rust, FFmpeg and what unpacks its source, but no .venv
#   setup.sh arm      the same with a compiler and an emulator for Arm
set -euo pipefail
cd "$(dirname "$0")/.."

purpose=${1:-test}

have() { command -v "$1" >/dev/null; }

install_packages() {
    if ! have apt-get; then
        echo "Install these, or what your system calls them, and run this again: $*" >&2
        exit 1
    fi
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    echo "==> Installing system packages with apt-get: $*"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

find_python() {
    for name in python3 python3.13 python3.12 python3.11; do
        if "$name" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    return 1
}

rust_is_recent() {
    local needed found
    needed=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    found=$(rustc --version 2>/dev/null | cut -d' ' -f2)
    [ -n "$found" ] && printf '%s\n' "$needed" "$found" | sort --version-sort --check=quiet
}

install_with_uv() {
    .venv/bin/python -m pip install --quiet uv==0.13.15 &&
        .venv/bin/uv pip install --quiet --system-certs --python .venv/bin/python --requirement "$@"
}

# Quick when the file has not changed since it was last installed. Further arguments are for pip.
install_requirements() {
    local stamp=".venv/installed-${1//\//-}"
    cmp -s "$1" "$stamp" && return
    echo "==> Installing $1 into .venv ($2)"
    # uv takes a quarter of pip's time, but does not know an index that pip has been told of.
    if .venv/bin/python -m pip config list | grep -q 'index' || ! install_with_uv "$1" "${@:3}"; then
        .venv/bin/python -m pip install --quiet --no-compile --requirement "$1" "${@:3}"
    fi
    cp "$1" "$stamp"
}

missing=()
have g++ || missing+=(build-essential)
have cmake || missing+=(cmake)
have nasm || missing+=(nasm)
rust_is_recent || have rustup || have curl || missing+=(curl ca-certificates)
find_python >/dev/null || missing+=(python3 python3-venv)
if [ "$purpose" != demo ]; then
    have ffmpeg || missing+=(ffmpeg)
    have mkvmerge || missing+=(mkvtoolnix)
    have openssl || missing+=(openssl)
    pkg-config --exists libavcodec libavformat libswscale 2>/dev/null ||
        missing+=(pkg-config libavcodec-dev libavformat-dev libswscale-dev)
    compgen -G '/usr/lib*/llvm*/lib*/libclang.so' >/dev/null || [ -e /usr/lib64/libclang.so ] ||
        [ -n "${LIBCLANG_PATH:-}" ] || missing+=(libclang-dev)
fi
if [ "$purpose" = dist ]; then have dpkg-source || missing+=(dpkg-dev); fi
if [ "$purpose" = arm ]; then
    have aarch64-linux-gnu-gcc || missing+=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
    have qemu-aarch64 || missing+=(qemu-user)
fi
[ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
# Ubuntu 22.04's own Python is too old for torch.
find_python >/dev/null || install_packages python3.11 python3.11-venv

if ! rust_is_recent; then
    echo "==> Installing the stable Rust toolchain with rustup"
    if have rustup; then
        rustup toolchain install stable --profile minimal --component clippy,rustfmt
        rustup override set stable
    else
        curl --proto '=https' -sSf https://sh.rustup.rs |
            sh -s -- -y --no-modify-path --profile minimal --component clippy,rustfmt
    fi
fi
if [ "$purpose" != demo ] && ! { cargo clippy --version && cargo fmt --version; } >/dev/null 2>&1; then
    echo "==> Adding clippy and rustfmt with rustup"
    rustup component add clippy rustfmt
fi

case $purpose in dist | arm) exit ;; esac

[ -x .venv/bin/python ] || "$(find_python)" -m venv .venv
packages=$(.venv/bin/python -c 'import site; print(site.getsitepackages()[0])')
ln -sfn "$packages/torch" .venv/libtorch
echo "$PWD/crates/forkless-py/python" >"$packages/forkless.pth"
install_requirements requirements-demo.txt "torch and its CUDA libraries take about 6 GB"
[ "$purpose" != demo ] || exit 0
install_requirements requirements-test.txt "about 1 GB" --constraint requirements-demo.txt
install_requirements requirements-references.txt "15 MB" --no-deps
if [ "$purpose" = peers ]; then install_requirements benches/requirements.txt "about 1 GB"; fi
