PYTHON ?= python3
BIN := .venv/bin
# Each core has a worker, so threads within one would only wait for each other.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal

.PHONY: demo test test-all lint bench bytecode

demo: .venv/installed
	mkdir -p out
	$(BIN)/fem2relu solve meshes/lshape.msh --source 1 --dirichlet 0 -o out/lshape.safetensors

test: .venv/installed-dev bytecode
	$(PYTEST) -m "not slow"

test-all: .venv/installed-dev bytecode
	$(PYTEST)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev bytecode
	$(BIN)/python -m benchmarks

# The tests and the benchmarks start many processes. They need this even where Python is told to write none.
bytecode: .venv/installed-dev
	$(BIN)/python -m compileall -q fem2relu

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[dev]"
	touch $@ .venv/installed
