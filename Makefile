PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test lint setup speed

demo: setup
	$(BIN)/dynalane demo

test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

speed: setup
	$(BIN)/pip install --quiet -c constraints.txt -e ".[benchmarks]"
	$(BIN)/python benchmarks/speed.py

setup: $(VENV)/installed
	@sh scripts/system-libraries.sh $(BIN)/python

$(VENV)/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -c constraints.txt -e ".[sb3,dask,dev]"
	touch $@
