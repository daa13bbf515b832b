PYTHON ?= python3
BIN := .venv/bin
# pip would compile every module of PyTorch, whereas Python compiles only those that are used.
PIP_INSTALL := $(BIN)/pip install --no-compile --constraint constraints.txt
# The tests run in one process for each core, so each process gets one thread.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

.PHONY: demo quick test lint docs gpu benchmark-curvature

demo: .venv/installed
	$(BIN)/geomoe train demo

quick: .venv/installed-dev
	$(PYTEST) $$(grep -v '^#' tests/quick.txt)

test: .venv/installed-dev
	$(PYTEST)

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# This target installs nothing. It runs in $(PYTHON), which must have PyTorch built for CUDA.
gpu: export PYTHONPATH := $(CURDIR)/src:$(PYTHONPATH)
gpu:
	$(PYTHON) -c "import sys, torch; torch.cuda.is_available() or sys.exit('PyTorch sees no GPU.')"
	$(PYTHON) -m pytest tests/test_devices.py -m cuda; tests=$$?; \
	$(PYTHON) benchmarks/gpu.py && exit $$tests

benchmark-curvature: .venv/installed-dev .venv-peer/installed
	$(if $(DATA),,$(error Set DATA to the folder with tables/ and communities/))
	$(PIP_INSTALL) leidenalg
	$(BIN)/python benchmarks/curvature.py --peer .venv-peer/bin/python --tables $(DATA)/tables
	$(BIN)/python benchmarks/curvature_features.py --peer .venv-peer/bin/python --data $(DATA)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP_INSTALL) --editable ".[dev]"
	touch $@

# GraphRicciCurvature pins an old SciPy, so it gets an environment of its own.
.venv-peer/installed:
	$(PYTHON) -m venv .venv-peer
	.venv-peer/bin/pip install GraphRicciCurvature==0.6.1
	touch $@
