PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-rest test-long test-dbt kernels lint lowest benchmark servers

demo: .venv/installed
	$(BIN)/streamclust demo

# Three, even on two cores: many tests wait for a lock or a timeout.
test: .venv/installed-test servers
	$(BIN)/pytest --numprocesses 3 --dist loadgroup -m 'not slow'

# The cases that `test` leaves out.
test-rest: .venv/installed-test servers
	$(BIN)/pytest --numprocesses 3 --dist loadgroup -m slow

# Every case in its long form: 200 kills and a year of nights. It takes over an hour.
test-long: .venv/installed-test servers
	STREAMCLUST_LONG_TESTS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

# The manual's dbt recipe. dbt pins many libraries, so it gets an environment of its own.
test-dbt: $(BIN)/pip
	$(BIN)/python -m venv .venv/dbt
	.venv/dbt/bin/pip install --quiet --editable . 'dbt-core~=1.10.0' dbt-duckdb pytest
	NUMBA_CACHE_DIR=$(CURDIR)/.venv/dbt/cache .venv/dbt/bin/pytest tests/models/test_dbt.py

# Compiled once beforehand, and not by each test process.
kernels: .venv/installed-test
	$(BIN)/streamclust compile

# What mypy infers can vary with the hash seed; a fixed one gives every machine the same verdict.
lint: .venv/installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PYTHONHASHSEED=0 $(BIN)/mypy
	$(BIN)/lint-imports

# The oldest versions that pyproject.toml allows. Test tools have no bounds, and stay as pinned.
lowest: $(BIN)/pip servers
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --seed --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip compile --quiet --resolution lowest-direct --extra dask --extra sklearn --no-deps \
		--python $(BIN)/python pyproject.toml > .venv/lowest/bounds.txt
	.venv/lowest/bin/pip install --quiet --constraint .venv/lowest/bounds.txt --editable '.[test]'
	NUMBA_CACHE_DIR=$(CURDIR)/.venv/lowest/cache .venv/lowest/bin/pytest --numprocesses 2 --dist loadgroup

# Another major version of Postgres, such as `make postgres-13`. It needs micromamba.
postgres-%: .venv/installed-test servers
	test -d .venv/$@ || micromamba create -qy -p $(CURDIR)/.venv/$@ -c conda-forge postgresql=$*
	PATH=$(CURDIR)/.venv/$@/bin:$$PATH $(BIN)/pytest --numprocesses 2 --dist loadgroup -k 'not duck'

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
