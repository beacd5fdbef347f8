# make demo [DATA=folder]   measure the loader, then train a small net with it
# make test                 lints and every test
# make quick                the Rust tests that need no libtorch
# make bench DATA=folder    forkless beside its peers
# make kernels              criterion benchmarks of the kernels and the engine

export PATH := $(CURDIR)/.venv/bin:$(HOME)/.cargo/bin:$(PATH)
export LIBTORCH := $(CURDIR)/.venv/libtorch
export LD_LIBRARY_PATH := $(LIBTORCH)/lib$(if $(LD_LIBRARY_PATH),:$(LD_LIBRARY_PATH))
# Tests on real photos read this folder, and report themselves skipped without it.
export FORKLESS_TEST_DATA ?= $(abspath $(wildcard ../shared/data))

# make looks a plain command up in the PATH that it was started with.
CARGO := env cargo
PYTHON := .venv/bin/python
PICTURES := target/pictures

.PHONY: demo test lint quick bench kernels setup

demo: setup
	$(CARGO) build --locked --release -p forkless-cli -p forkless-examples
ifndef DATA
	test -d $(PICTURES) || target/release/make-pictures $(PICTURES)
endif
	target/release/forkless bench configs/imagenet-train.toml --data "$(or $(DATA),$(PICTURES))"
	target/release/train "$(or $(DATA),$(PICTURES))"

test: lint
	$(CARGO) build --locked --workspace
	$(CARGO) test --locked --workspace
	$(PYTHON) -m pytest

lint: setup
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy

quick:
	$(CARGO) test --locked --tests

bench:
	@test -n "$(DATA)" || { echo "usage: make bench DATA=folder-of-jpegs"; exit 2; }
	@scripts/setup.sh peers
	$(CARGO) build --locked --release -p forkless-cli -p forkless-benches
	$(PYTHON) benches/compare.py "$(DATA)" $(OPTIONS)

kernels: setup
	$(CARGO) bench --locked -p forkless-benches --bench kernels

setup:
	@scripts/setup.sh
