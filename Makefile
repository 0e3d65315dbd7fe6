PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint benchmark servers

demo: .venv/installed
	$(BIN)/streamclust demo

test: .venv/installed-test servers
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

# What mypy infers can vary with the hash seed; a fixed one gives every machine the same verdict.
lint: .venv/installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PYTHONHASHSEED=0 $(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-test .venv/installed-benchmark servers
	$(BIN)/python -m benchmarks

servers:
	sh tests/install-servers.sh

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[$*]'
	touch $@
