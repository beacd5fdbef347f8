#!/usr/bin/env bash
# Builds Debian's FFmpeg in a folder, as shared libraries that only decode video: LGPL, no network.
#   build-ffmpeg.sh FOLDER    leaves FOLDER/source (what was downloaded), tree and prefix
set -euo pipefail
mkdir -p "$1"
cd "$1"
work=$PWD

# apt gets lists of its own, so this needs no root and leaves the system's as they are.
if [ ! -d source ]; then
    mkdir -p apt/lists/partial download
    codename=$(. /etc/os-release && [ "$ID" = debian ] && echo "$VERSION_CODENAME") ||
        { echo "This takes FFmpeg from Debian, so run it there, for example in a container" >&2; exit 1; }
    printf 'deb-src http://deb.debian.org/%s main\n' "debian $codename" "debian-security $codename-security" >apt/sources.list
    apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/apt/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$work/apt/lists" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=)
    "${apt[@]}" update
    (cd download && "${apt[@]}" source --download-only ffmpeg)
    mv download source
fi
[ -d tree ] || dpkg-source --no-copy --extract source/ffmpeg_*.dsc tree

decoders=h264,hevc,vp8,vp9,libdav1d,mpeg4,mjpeg
# Those that datasets and cameras also put in these containers.
decoders+=,mpeg1video,mpeg2video,h263,msmpeg4v1,msmpeg4v2,msmpeg4v3,wmv1,wmv2,wmv3,vc1,flv,theora
decoders+=,prores,dnxhd,dvvideo,ffv1,huffyuv,ffvhuff,utvideo,png,rawvideo,qtrle,cinepak,msvideo1,indeo5
decoders+=,gif,vp6,vp6a,vp6f
# MPEG's streams need not say what they hold. FFmpeg finds that out with the last three.
demuxers=mov,matroska,avi,mpegts,mpegps,mpegvideo,flv,asf,ogg,gif,h264,hevc,m4v
cd tree
[ -f ffbuild/config.mak ] || ./configure --prefix="$work/prefix" --cc="${CC:-cc}" --enable-shared --disable-static \
    --disable-everything --disable-autodetect --disable-network --disable-programs --disable-doc \
    --disable-avdevice --disable-avfilter --disable-swresample --disable-postproc --disable-debug \
    --extra-cflags="$(pkg-config --cflags zlib)" --extra-ldflags="$(pkg-config --libs-only-L zlib)" \
    --enable-libdav1d --enable-zlib --enable-demuxer="$demuxers" --enable-decoder="$decoders" \
    --enable-parser=h264,hevc,vp8,vp9,av1,mpeg4video,mjpeg,mpegvideo,h263,vc1,png,dnxhd,vp3,gif \
    --enable-bsf=extract_extradata >"$work/configure.log"
grep -qx 'License: LGPL version 2.1 or later' "$work/configure.log"
make --silent --jobs "$(nproc)" install >"$work/make.log" 2>&1 || { tail -n 30 "$work/make.log"; exit 1; }
