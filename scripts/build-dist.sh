#!/usr/bin/env bash
# Fills dist/ with the sdist, a manylinux wheel that carries FFmpeg, and that FFmpeg's source, which
# its licence requires to be offered with the wheel. Then it tries the wheel in a new environment.
set -euo pipefail
cd "$(dirname "$0")/.."
repository=$PWD
ffmpeg=$repository/target/ffmpeg
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

scripts/build-ffmpeg.sh "$ffmpeg"
python3 -m venv "$work/tools"
"$work/tools/bin/pip" install --quiet "$(grep '^maturin' requirements-test.txt)" build patchelf wheel
rm -rf dist
mkdir -p dist/ffmpeg-source
cp "$ffmpeg"/source/* scripts/build-ffmpeg.sh dist/ffmpeg-source
"$work/tools/bin/python" -m build --sdist --outdir dist
# As far as the check of its lock file. `make test-install` compiles it.
"$work/tools/bin/pip" install --quiet --dry-run --no-deps dist/forkless-*.tar.gz
# The repair of an earlier run has renamed the libraries in the module that it left.
cargo clean --quiet --release --target-dir target/wheel --package forkless-py
# A folder of its own, so that nothing else is ever linked to these libraries.
PATH=$work/tools/bin:$PATH FFMPEG_DIR=$ffmpeg/prefix LD_LIBRARY_PATH=$ffmpeg/prefix/lib \
    maturin build --release --strip --features video --auditwheel repair \
    --target-dir target/wheel --out "$work"

cd "$work"
tools/bin/wheel unpack --dest unpacked forkless-*.whl
licences=$(echo unpacked/*/*.dist-info)/licenses
cp "$ffmpeg/tree/COPYING.LGPLv2.1" "$licences/ffmpeg-LGPL-2.1"
cp "$ffmpeg/tree/debian/copyright" "$licences/ffmpeg-copyright"
cp /usr/share/doc/libdav1d-dev/copyright "$licences/dav1d-copyright"
(cd "$repository" && python3 scripts/notices.py) >"$licences/crates-NOTICES"
# FFmpeg's, dav1d's and libjpeg-turbo's; then those of crates that offer no choice.
carried="LGPL-2.1-or-later AND BSD-2-Clause AND BSD-3-Clause AND IJG AND Zlib"
carried+=" AND MIT AND Apache-2.0 AND BSL-1.0 AND ISC AND Unicode-3.0 AND WTFPL"
sed -i "s/^License-Expression: \(.*\)/License-Expression: (\1) AND $carried/" "$licences/../METADATA"
cat >"$licences/ffmpeg-NOTICE" <<END
forkless.libs holds FFmpeg's libavcodec, libavformat, libavutil and libswscale, under the GNU LGPL,
version 2.1 or later. They are built from Debian's $(basename "$ffmpeg"/source/*.dsc .dsc), unchanged.
That source and the script that builds it are published beside this wheel, as ffmpeg-source.
They are shared libraries, and you may replace them with your own build of the same major versions.
END
tools/bin/wheel pack --dest-dir "$repository/dist" unpacked/*

unset LD_LIBRARY_PATH
python3 -m venv user
user/bin/pip install --quiet "$repository"/dist/forkless-*.whl
for codec in libx264 libx265 libvpx libvpx-vp9 libaom-av1 mpeg4 mjpeg; do
    ffmpeg -v error -f lavfi -i testsrc2=s=96x64 -frames:v 9 -c:v $codec $codec.mkv 2>/dev/null
done
for container in mpg ts flv wmv ogv gif; do
    ffmpeg -v error -f lavfi -i testsrc2=s=96x64 -frames:v 9 other.$container
done
user/bin/python - <<'END'
import glob, pathlib, forkless
counts = [forkless.probe(path).frames for path in glob.glob("*.mkv")]
assert counts == [9] * 7, counts
maps = pathlib.Path("/proc/self/maps").read_text().splitlines()
loaded = {line.split()[-1] for line in maps if "/libav" in line or "/libdav1d" in line}
assert loaded and all("forkless.libs" in path for path in loaded), loaded
END
mkdir -p videos/all && mv ./*.mkv other.* videos/all
user/bin/forkless check videos
ls -lh "$repository/dist"
