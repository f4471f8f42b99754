PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
export VIRTUAL_ENV := $(abspath $(VENV))
export PYO3_PYTHON := $(abspath $(BIN)/python)

.PHONY: build demo test test-all bench lint format clean

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade 'pip>=25.1'

# One stamp for each dependency group of pyproject.toml.
$(VENV)/group-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --group $*
	@touch $@

build: $(VENV)/group-build
	$(BIN)/maturin develop --release

test: build $(VENV)/group-test
	cargo test --release --workspace
	$(BIN)/pytest -m 'not servers'

test-all: build $(VENV)/group-test $(VENV)/group-servers
	cargo test --release --workspace
	$(BIN)/pytest

bench: build $(VENV)/group-bench
	$(BIN)/pytest benches

lint: build $(VENV)/group-test $(VENV)/group-lint
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest floeberg._native

format: $(VENV)/group-lint
	cargo fmt --all
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

clean:
	rm -rf $(VENV) .cache dist target python/floeberg/*.so
