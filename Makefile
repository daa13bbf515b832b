PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark-curvature

demo: .venv/installed
	$(BIN)/geomoe train demo

# A process per core, so one thread each.
test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark-curvature: .venv/installed .venv-peer/installed
	$(if $(DATA),,$(error Set DATA to the folder with tables/ and communities/))
	$(BIN)/pip install --constraint constraints.txt leidenalg
	$(BIN)/python benchmarks/curvature.py --peer .venv-peer/bin/python --tables $(DATA)/tables
	$(BIN)/python benchmarks/curvature_features.py --peer .venv-peer/bin/python --data $(DATA)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

# The peer pins an old SciPy, so it gets an environment of its own.
.venv-peer/installed:
	$(PYTHON) -m venv .venv-peer
	.venv-peer/bin/pip install GraphRicciCurvature==0.6.1
	touch $@
