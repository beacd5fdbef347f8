#!/usr/bin/env bash
# Installs packages from conda-forge in a folder of their own, unless they are there.
#   conda-env.sh FOLDER PACKAGE...
set -euo pipefail
folder=$1
shift
[ "$(cat "$folder/installed" 2>/dev/null)" != "$*" ] || exit 0
command -v micromamba >/dev/null ||
    { echo "This takes $* from conda-forge. Install micromamba, and run it again" >&2; exit 1; }
echo "==> Installing $* in $folder"
rm -rf "$folder"
micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$folder" "$@"
echo "$*" >"$folder/installed"
