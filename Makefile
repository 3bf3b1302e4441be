PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: test lint coverage figures bench bench-peers clean

test: lint
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n logical --maxprocesses 4 --dist worksteal

lint: $(VENV)/with-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

coverage: $(VENV)/installed
	OPENBLAS_NUM_THREADS=1 NUMBA_NUM_THREADS=1 $(BIN)/python calibration/run.py --seed $(or $(SEED),0) --only $(ONLY)

figures: $(VENV)/installed
	$(BIN)/python figures/companion.py

bench: $(VENV)/installed
	$(BIN)/python benchmarks/run.py $(ONLY)

bench-peers: $(VENV)/installed .venv-peers/installed .venv-blackjax/installed
	$(BIN)/python benchmarks/peers.py .venv-peers/bin/python
	$(BIN)/python benchmarks/peer_samplers.py .venv-blackjax/bin/python

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/with-tests: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[test]"
	touch $@ $(VENV)/installed

# The peers pin other versions of NumPy and Numba, so they get environments of their own.
.venv-peers/installed:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet pydtmc deeptime
	touch $@

.venv-blackjax/installed:
	$(PYTHON) -m venv .venv-blackjax
	.venv-blackjax/bin/pip install --quiet blackjax
	touch $@

clean:
	rm -rf $(VENV) .venv-peers .venv-blackjax .mypy_cache .ruff_cache .pytest_cache .hypothesis
