PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint gpu benchmark-curvature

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

# In the Python that has PyTorch for CUDA, since .venv has the CPU's. It installs nothing.
gpu: export PYTHONPATH := $(CURDIR)/src:$(PYTHONPATH)
gpu:
	$(PYTHON) -c "import sys, torch; torch.cuda.is_available() or sys.exit('PyTorch sees no GPU.')"
	$(PYTHON) -m pytest tests/test_devices.py -m cuda; tests=$$?; \
	$(PYTHON) benchmarks/gpu.py && exit $$tests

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
