# make demo [DATA=folder]   measure the loader beside torch's, then train a small net; demo-rust also trains it from Rust
# make check                lints and the quick tests
# make test                 lints and every test
# make test-all             the same, with all the cases of the slow tests
# make test-matrix          old and new Python, torch and FFmpeg, free-threaded Python, and Arm; ONLY=names for some
# make gpu-check            pinning and device= on a real GPU, with the wheel in dist/ and the torch of PYTHON=...
# make test-install         pip installs of the wheel, the repository and the sdist, in new environments
# make bench DATA=folder    forkless beside its peers; also bench-video, bench-formats, bench-tasks, bench-recipes, bench-unchanged, bench-scale, bench-tables, bench-table-scale, bench-cgroup, bench-python and bench-top1
# make bench-docs           all of them, written into the manual; docs/benchmarks.md has its options
# make bench-guard          instruction counts, against those of a commit
# make bench-video-memory   two loaders of 1080p video in one budget
# make bench-engine         the engine alone, on samples that cost nothing
# make kernels              criterion benchmarks of the kernels
# make fuzz                 ten minutes on each parser
# make soak                 half an hour of everything at once, watched for leaks
# make sanitize             the tests of `unsafe` code under AddressSanitizer and ThreadSanitizer
# make dist                 the sdist, and wheels that carry FFmpeg; on Debian
# make crates               packages and builds every crate that can be published

OWN_PATH := $(PATH)
OWN_LIBRARIES := $(LD_LIBRARY_PATH)
export PATH := $(CURDIR)/.venv/bin:$(HOME)/.cargo/bin:$(PATH)
export LIBTORCH := $(CURDIR)/.venv/libtorch
export LD_LIBRARY_PATH := $(LIBTORCH)/lib$(if $(LD_LIBRARY_PATH),:$(LD_LIBRARY_PATH))
# Tests on real photos read this folder, and report themselves skipped without it.
export FORKLESS_TEST_DATA ?= $(abspath $(wildcard ../shared/data))
# Without its bytecode, every process that the tests start takes ten seconds to import torch.
unexport PYTHONDONTWRITEBYTECODE

# make looks a plain command up in the PATH that it was started with.
CARGO := env cargo
PYTHON := .venv/bin/python
BENCH := env PYTHONPATH=$(CURDIR) $(PYTHON)
# One set of features for building and testing, so that nothing is compiled twice.
TESTED := --locked --workspace --exclude forkless-benches --all-features
PYTEST := $(PYTHON) -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal
# What `make check` leaves out of tests/. These start many processes, or work on large inputs.
SLOW := crates/cli/test_inspecting.py crates/core/test_memory.py crates/data/test_coco.py \
	crates/data/test_saved_index.py crates/data/test_stores.py crates/data/test_tables.py crates/forkless/test_crashes.py \
	crates/video crates/vision/test_augment.py crates/vision/test_generated_files.py \
	package/command package/datasets/test_hugging_face.py package/datasets/test_lerobot.py \
	package/datasets/test_native_python.py package/execution \
	package/loader/test_advice.py package/loader/test_interrupts.py package/loader/test_like_torch.py \
	package/loader/test_watch.py package/sampling/test_passes_like_torch.py \
	package/sampling/test_ranks_agree.py package/sampling/test_torchrun.py package/tasks package/torch \
	package/transforms/test_deferred_images.py package/transforms/test_stand_ins.py \
	project/test_docs.py project/test_recipes.py project/test_soak.py project/test_task_configs.py
PICTURES := target/pictures
PACKAGE := crates/forkless-py/python/forkless

# Puts the native module of a build profile into the Python package, which .venv imports in place.
define use_module
	cp --remove-destination target/$(1)/lib_native.so $(PACKAGE)/_native.abi3.so
endef

.PHONY: demo demo-rust gpu-check test-matrix check test test-all test-install lint debug bench bench-docs bench-guard bench-formats bench-video bench-video-memory bench-recipes bench-unchanged bench-tasks bench-scale bench-tables bench-table-scale bench-cgroup bench-python bench-top1 bench-engine release kernels fuzz soak sanitize dist crates setup

# One build, without video, S3 or libtorch.
demo:
	@scripts/setup.sh demo
	@echo "==> Building forkless, which takes a few minutes"
	$(CARGO) build --locked --release --no-default-features -p forkless-py -p forkless-examples
	$(call use_module,release)
ifndef DATA
	test -d $(PICTURES) || target/release/make-pictures $(PICTURES)
endif
	@echo "==> Measuring torch's loader and forkless's"
	$(PYTHON) examples/beside_torch.py "$(or $(DATA),$(PICTURES))"
	@echo "==> Training from Python"
	$(PYTHON) examples/plain_loop.py "$(or $(DATA),$(PICTURES))"

demo-rust: demo
	@echo "==> Training from Rust"
	$(CARGO) run --locked --release -p forkless-examples --bin train -- "$(or $(DATA),$(PICTURES))"

# The Rust tests run with few random cases, and without the doctests and the one that trains a net.
check: lint debug
	PROPTEST_CASES=24 $(CARGO) test $(TESTED) --tests --quiet -- --skip the_loss_falls
	FORKLESS_TEST_DATA= $(PYTEST) $(addprefix --ignore=tests/,$(SLOW))

test: lint debug
	$(CARGO) test $(TESTED)
	$(PYTEST)

test-all: export FORKLESS_ALL_CASES := 1
test-all: test

test-matrix: debug dist
	scripts/test-matrix.sh $(ONLY)

# With the environment of whoever calls it, so that libtorch is that of their Python.
gpu-check:
	PATH="$(OWN_PATH)" LD_LIBRARY_PATH="$(OWN_LIBRARIES)" PYTHON="$(if $(filter file,$(origin PYTHON)),python3,$(PYTHON))" scripts/gpu-check.sh $(DATA) $(OPTIONS)

test-install: setup
	scripts/test-install.sh

debug: setup
	$(CARGO) build $(TESTED) --lib --bins --tests
	$(call use_module,debug)

release: setup
	$(CARGO) build --locked --release --all-features -p forkless-cli -p forkless-py -p forkless-benches
	$(call use_module,release)

lint: setup
	$(CARGO) fmt --all --check
	$(CARGO) fmt --check --manifest-path fuzz/Cargo.toml
	$(CARGO) clippy --locked --workspace --all-features --all-targets -- -D warnings
	$(CARGO) check --locked -p forkless-video
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	.venv/bin/lint-imports --no-logo
	$(PYTHON) -m mypy

bench: SCRIPT := decoding/compare
bench-video: SCRIPT := decoding/compare
bench-video: override OPTIONS += --pipeline spread --pipeline window
bench-recipes: SCRIPT := recipes/compare
bench-unchanged: SCRIPT := recipes/unchanged
bench-tasks: SCRIPT := tasks/compare
bench-scale: SCRIPT := storage/scale
bench-tables: SCRIPT := storage/table_speed
bench-table-scale: SCRIPT := storage/table_scale
bench-cgroup: SCRIPT := engine/cgroup
bench-python: SCRIPT := execution/python_code
bench-top1: SCRIPT := decoding/top1
bench-formats: SCRIPT := decoding/formats
bench-guard: SCRIPT := decoding/instructions
bench-docs: SCRIPT := write_docs
bench bench-docs bench-guard bench-formats bench-video bench-recipes bench-unchanged bench-tasks bench-scale bench-tables bench-table-scale bench-cgroup bench-python bench-top1: release
	@test -n "$(DATA)" || { echo "usage: make $@ DATA=folder"; exit 2; }
	@scripts/setup.sh peers
	$(BENCH) benches/$(SCRIPT).py "$(DATA)" $(OPTIONS)

bench-video-memory: release
	$(BENCH) benches/engine/video_memory.py $(OPTIONS)

bench-engine: release
	target/release/engine $(OPTIONS)

soak: release
	$(BENCH) benches/soak/run.py $(OPTIONS)

sanitize: setup
	scripts/sanitize.sh

dist:
	@scripts/setup.sh dist
	scripts/build-dist.sh

crates: setup
	$(CARGO) package --locked --all-features $(addprefix -p ,$(filter-out forkless-py,$(notdir $(wildcard crates/*))))

kernels: setup
	$(CARGO) bench --locked -p forkless-benches --bench kernels

setup:
	@scripts/setup.sh

# Our parsers are safe Rust, so they need no sanitizer, and so no nightly compiler.
SECONDS_EACH ?= 600
fuzz: setup
	$(CARGO) fuzz --version || $(CARGO) install --locked cargo-fuzz
	for target in $$($(CARGO) fuzz list); do mkdir -p fuzz/corpus/$$target; \
		$(CARGO) fuzz run --sanitizer none --debug-assertions $$target fuzz/corpus/$$target fuzz/seeds/$$target \
			-- -max_total_time=$(SECONDS_EACH) -timeout=10 -malloc_limit_mb=256 || exit; done
