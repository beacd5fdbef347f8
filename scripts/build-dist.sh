#!/usr/bin/env bash
# Fills dist/ with the sdist, manylinux_2_28 wheels that carry FFmpeg, and that FFmpeg's source, which
# its licence requires to be offered with them. Then it tries each wheel in a new environment.
set -euo pipefail
cd "$(dirname "$0")/.."
repository=$PWD
ffmpeg=$repository/target/ffmpeg
tools=$repository/target/manylinux
sysroot=$tools/x86_64-conda-linux-gnu/sysroot
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# A compiler that links against glibc 2.28, and a free-threaded Python to build the second wheel for.
scripts/conda-env.sh "$tools" gcc_linux-64=12 sysroot_linux-64=2.28 dav1d-dev zlib python-freethreading=3.14
python3 -m venv "$work/tools"
export PATH=$work/tools/bin:$PATH
pip install --quiet "$(grep '^maturin' requirements-test.txt)" auditwheel build patchelf wheel
rm -rf dist
python -m build --sdist --outdir dist >/dev/null
# As far as the check of its lock file. `make test-install` compiles it.
pip install --quiet --dry-run --no-deps dist/forkless-*.tar.gz
# For `make gpu-check`, on a machine without a network.
pip download --quiet --no-deps --dest dist cloudpickle

compiler=$tools/bin/x86_64-conda-linux-gnu-gcc
CC=$compiler PKG_CONFIG_LIBDIR=$tools/lib/pkgconfig scripts/build-ffmpeg.sh "$ffmpeg"
mkdir dist/ffmpeg-source
cp "$ffmpeg"/source/* scripts/build-ffmpeg.sh dist/ffmpeg-source
# Only dav1d is to be carried. zlib and GCC's runtime are part of every manylinux system.
mkdir "$work/carried"
cp -L "$tools"/lib/libdav1d.so.* "$ffmpeg"/prefix/lib/*.so.* "$work/carried"
for python in python "$tools/bin/python"; do
    echo "==> Building the wheel for $("$python" -VV)"
    # A folder of its own, so that nothing else is ever linked to these libraries.
    CC_x86_64_unknown_linux_gnu=$compiler CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=$compiler \
        FFMPEG_DIR=$ffmpeg/prefix maturin build --quiet --release --strip --features video \
        --interpreter "$python" --auditwheel skip --target-dir target/wheel --out "$work/built"
done
LD_LIBRARY_PATH=$work/carried auditwheel repair --plat manylinux_2_28_x86_64 --only-plat \
    --wheel-dir "$work/repaired" "$work"/built/*.whl 2>"$work/repair.log" || { cat "$work/repair.log"; exit 1; }

mkdir "$work/licences"
cp "$ffmpeg/tree/COPYING.LGPLv2.1" "$work/licences/ffmpeg-LGPL-2.1"
cp "$ffmpeg/tree/debian/copyright" "$work/licences/ffmpeg-copyright"
dav1d=$(python -c 'import json, sys; print(json.load(sys.stdin)["extracted_package_dir"])' <"$tools"/conda-meta/dav1d-dev-*.json)
cp "$dav1d/info/licenses/COPYING" "$work/licences/dav1d-copyright"
python scripts/notices.py >"$work/licences/crates-NOTICES"
cat >"$work/licences/ffmpeg-NOTICE" <<END
forkless.libs holds FFmpeg's libavcodec, libavformat, libavutil and libswscale, under the GNU LGPL,
version 2.1 or later. They are built from Debian's $(basename "$ffmpeg"/source/*.dsc .dsc), unchanged.
That source and the script that builds it are published beside this wheel, as ffmpeg-source.
They are shared libraries, and you may replace them with your own build of the same major versions.
END
# FFmpeg's, dav1d's and libjpeg-turbo's; then those of crates that offer no choice.
carried="LGPL-2.1-or-later AND BSD-2-Clause AND BSD-3-Clause AND IJG AND Zlib"
carried+=" AND MIT AND Apache-2.0 AND BSL-1.0 AND CC0-1.0 AND CDLA-Permissive-2.0 AND ISC AND Unicode-3.0 AND WTFPL"
for repaired in "$work"/repaired/*.whl; do
    rm -rf "$work/unpacked"
    wheel unpack --dest "$work/unpacked" "$repaired"
    cp "$work"/licences/* "$work"/unpacked/*/*.dist-info/licenses
    sed -i "s/^License-Expression: \(.*\)/License-Expression: (\1) AND $carried/" "$work"/unpacked/*/*.dist-info/METADATA
    wheel pack --dest-dir dist "$work"/unpacked/*
done

scripts/try-wheel.sh "$repository"/dist/forkless-*-abi3-*.whl python=3.10 "$sysroot"
scripts/try-wheel.sh "$repository"/dist/forkless-*-cp314t-*.whl python-freethreading=3.14 "$sysroot"
ls -lh dist
