# Every change gets the tests. The other versions take an hour, so they run each week and on request.
name: test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "0 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - run: apt-get update -qq && apt-get install -y -qq --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v4
      - run: .ci/run

  matrix:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    container: debian:12
    strategy:
      fail-fast: false
      # Each installs its own torch, and a runner's disk does not hold them all.
      matrix:
        names: [oldest, newest, no-gil, accelerate-1.12 ffmpeg-4.4 ffmpeg-6.1 ffmpeg-7.1 ffmpeg-9, arm]
    steps:
      - run: apt-get update -qq && apt-get install -y -qq --no-install-recommends bzip2 ca-certificates curl git make
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: git config --global --add safe.directory "$PWD" && make test-matrix ONLY="${{ matrix.names }}"
