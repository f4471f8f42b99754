PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
export VIRTUAL_ENV := $(abspath $(VENV))
export PYO3_PYTHON := $(abspath $(BIN)/python)
# maturin sets this for its own build. Setting it for all keeps cargo from building PyO3 twice.
export PYO3_BUILD_EXTENSION_MODULE := 1
# The tests start hundreds of Python processes, and each would compile every module again.
unexport PYTHONDONTWRITEBYTECODE

# Every cargo command takes the whole workspace: a part of it would turn on other features of the
# dependencies, and compile them again.

# Only our own crate is compiled again with these checks, and not Arrow.
OVERFLOW_CHECKS := --config profile.release.package.floeberg-core.overflow-checks=true

SIZE ?= quick
SEEDS ?= 10000
FUZZ_SECONDS ?= 300
FUZZ_TARGETS ?= container manifest puffin vector filter flat index orc

.PHONY: build demo test test-all test-newest test-floors simulate bench fuzz docs lint format wheel test-wheel clean

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade 'pip>=25.1'

# One stamp for each dependency group of pyproject.toml.
$(VENV)/group-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --group $*
	@touch $@

build: $(VENV)/group-build
	$(BIN)/maturin develop --release

demo: build $(VENV)/group-demo
	$(BIN)/python examples/flights.py

test: build $(VENV)/group-test
	cargo test --release --workspace $(OVERFLOW_CHECKS)
	$(BIN)/pytest -m 'not servers' --numprocesses auto --maxprocesses 4

test-all: test $(VENV)/group-servers
	$(BIN)/pytest -m servers --numprocesses 2 --dist loadgroup

test-newest test-floors: build $(VENV)/group-test $(VENV)/group-servers
	$(BIN)/python .ci/dependencies.py $(@:test-%=%)

simulate: build $(VENV)/group-test
	$(BIN)/python -m tests.simulation --seeds $(SEEDS)

bench: build $(VENV)/group-bench
	$(BIN)/pytest benches --write-docs $(if $(filter full,$(SIZE)),--full)

fuzz:
	RUSTC_WORKSPACE_WRAPPER=$(abspath rust/fuzz/instrument) \
		cargo build --release --workspace --bin fuzz --features libfuzzer
	set -e; for target in $(FUZZ_TARGETS); do \
		corpus=.cache/fuzz/$$target; mkdir -p $$corpus; \
		FUZZ_TARGET=$$target FUZZ_CORPUS=$$corpus target/release/fuzz $$corpus \
			-max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=$$corpus-; \
	done

docs: build $(VENV)/group-test
	$(BIN)/python -m tests.reference.page

lint: build $(VENV)/group-test $(VENV)/group-lint
	cargo fmt --all --check
	cargo clippy --release --workspace --all-targets --all-features -- -D warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest floeberg._native --mypy-config-file pyproject.toml
	$(BIN)/lint-imports
	$(BIN)/python .ci/check_cycles.py

format: $(VENV)/group-lint
	cargo fmt --all
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

wheel: $(VENV)/group-build
	rm -rf dist
	$(BIN)/maturin build --release --strip --out dist
	$(BIN)/maturin sdist --out dist

test-wheel: wheel
	$(BIN)/python .ci/try_install.py dist/*.whl

clean:
	rm -rf $(VENV) .cache dist target python/floeberg/*.so
