PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test docs bench

demo: $(VENV)/has-core
	$(BIN)/nearfit fit examples/auto.csv "mpg ~ . - name" -o cars.nf
	$(BIN)/nearfit predict cars.nf examples/auto.csv --interval 0.9 -o out.csv
	@head -n 4 out.csv

test: $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2

docs: $(VENV)/has-core
	$(BIN)/python docs/make_api.py

# These variables slow the peers, so a fair race runs without them.
bench: $(VENV)/has-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE -u PYTHONDONTWRITEBYTECODE $(BIN)/python -m benchmarks $(ARGS)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter core,$*),,[$*])"
	@touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
