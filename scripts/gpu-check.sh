#!/usr/bin/env bash
# Runs benches/gpu/check.py on the wheel in dist/, with the torch of $PYTHON. It needs no network.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
tag=$("$python" -c 'import sys; print("cp314t" if "t" in sys.abiflags else "abi3")')
compgen -G "dist/forkless-*-$tag-*.whl" >/dev/null ||
    { echo "dist/ has no wheel. Run make dist, here or elsewhere, and copy that folder" >&2; exit 2; }
packages=$(mktemp -d)
trap 'rm -rf "$packages"' EXIT
for wheel in dist/forkless-*-"$tag"-*.whl dist/cloudpickle-*.whl; do
    "$python" -m zipfile --extract "$wheel" "$packages"
done
PYTHONPATH=$packages timeout 300 "$python" -u -m benches.gpu.check "$@"
