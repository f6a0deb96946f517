PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SELECTED = -m "not slow"

.PHONY: demo test test-all test-gpu lint pytest site bench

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

# On the card, or with TRITON_INTERPRET=1 in Triton's interpreter. PINS="torch==X" chooses a release.
test-gpu: $(VENV)/has-test $(VENV)/has-gpu
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal $(SELECTED) tests/search/gpu

site: $(VENV)/has-site
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --jobs auto docs build/site

# The gpu suite also needs `make test-gpu` to have installed its extra.
# These variables slow the peers, so a fair race runs without them.
bench: $(VENV)/has-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE -u PYTHONDONTWRITEBYTECODE $(BIN)/python -m benchmarks $(ARGS)

# pip would make bytecode on one core, and for the libraries' own tests too.
$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".$(if $(filter core,$*),,[$*])" $(PINS)
	-@$(BIN)/python -m compileall -qq -j 0 -x /tests/ $(VENV)/lib src
	@touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
