PYTHON ?= python3
BIN := .venv/bin

# uv installs no bytecode, and without it every process takes several times as long to start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint pytest bench

demo: .venv/.base
	$(BIN)/steadfit fit examples/houses.csv

# Side by side, since mypy alone would leave a core idle.
test: .venv/.test
	$(MAKE) --no-print-directory -j2 lint pytest

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: .venv/.test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

# For example: make bench NAMES="linear default"
bench: .venv/.bench
	$(BIN)/python -m benchmarks $(NAMES)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.base: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --editable .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/.test .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[$*]"
	touch $@
