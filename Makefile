PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SELECTED = -m "not slow"

.PHONY: demo test test-all lint pytest site bench

demo: $(VENV)/has-core
	$(BIN)/nearfit fit examples/auto.csv "mpg ~ . - name" -o cars.nf
	$(BIN)/nearfit predict cars.nf examples/auto.csv --interval 0.9 -o out.csv
	@head -n 4 out.csv

test: $(VENV)/has-test
	@$(MAKE) --no-print-directory -j 2 lint pytest

lint: $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-all:
	@$(MAKE) --no-print-directory test SELECTED=

# Each worker has one core, so OpenBLAS's threads would only spin.
pytest: $(VENV)/has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal $(SELECTED)

site: $(VENV)/has-site
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --jobs auto docs build/site

# These variables slow the peers, so a fair race runs without them.
bench: $(VENV)/has-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE -u PYTHONDONTWRITEBYTECODE $(BIN)/python -m benchmarks $(ARGS)

# pip would make bytecode on one core, and for the libraries' own tests too.
$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".$(if $(filter core,$*),,[$*])"
	-@$(BIN)/python -m compileall -qq -j 0 -x /tests/ $(VENV)/lib src
	@touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
