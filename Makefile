PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable .

.PHONY: demo flower-demo test test-lowest lint docs bench-setup

demo: $(VENV)/.base
	$(BIN)/hedgerow demo

flower-demo: $(VENV)/.flower
	$(BIN)/python examples/flower_demo.py

# An editable install has no bytecode, and many tests start a new process.
# Files run in their own order, since xdist would leave those with a few slow tests to the end.
test: lint
	$(BIN)/python -m compileall -q core plugins registry
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

# The oldest versions that pyproject.toml allows, in an environment of their own.
test-lowest: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(VENV)/lowest
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(VENV)/lowest --resolution lowest-direct \
		--editable ".[scikit-learn,plots,dask,flower]" --group test
	$(VENV)/lowest/bin/pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# In strict mode, a broken link or anchor fails the build.
docs: $(VENV)/.docs
	$(BIN)/zensical build --clean --strict

bench-setup: $(VENV)/.test
	$(INSTALL) --group bench
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(VENV)/pfl
	$(BIN)/uv pip install --quiet --python $(VENV)/pfl "pfl[trees]==0.6.0"
	$(PYTHON) -m venv $(VENV)/opacus
	$(VENV)/opacus/bin/pip install --quiet torch==2.13.0 opacus==1.6.0

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv

$(VENV)/.base: pyproject.toml | $(BIN)/uv
	$(INSTALL)
	touch $@

$(VENV)/.flower: pyproject.toml | $(BIN)/uv
	$(INSTALL) --extra flower --requirements pyproject.toml
	touch $@

$(VENV)/.docs: pyproject.toml | $(BIN)/uv
	$(INSTALL) --group docs
	touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/uv
	$(INSTALL) --group test --group lint
	touch $@
