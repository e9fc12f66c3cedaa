PYTHON ?= python3
VENV ?= .venv
# PyPI's torch for Linux is a 3 GB CUDA build. Name another index to take it from there.
TORCH_INDEX ?=

BIN := $(VENV)/bin
LOCK := requirements/all.txt
# The lock is a constraint, so a CPU torch does not bring in the CUDA libraries that it lists.
INSTALL := $(BIN)/python -m pip install --quiet --constraint $(LOCK)

.PHONY: demo test test-real-data test-processes test-slow test-browser test-as-user test-compose
.PHONY: test-lengthy lint benchmark-tools lock

demo: $(VENV)/has-test
	$(BIN)/qfraud demo

test: $(VENV)/has-test
	$(BIN)/pytest -q -n auto --maxprocesses 4

test-lengthy: $(VENV)/has-test
	$(BIN)/pytest -q -m lengthy -n auto --maxprocesses 4

test-real-data: $(VENV)/has-test
	$(BIN)/pytest -q -m real_data -n 2

test-processes: $(VENV)/has-test
	$(BIN)/pytest -q -m processes

test-slow: $(VENV)/has-test
	$(BIN)/pytest -q -m "processes or slow"

test-browser: $(VENV)/has-test
	$(BIN)/pytest -q -m browser

test-as-user: $(VENV)/has-test
	$(BIN)/pytest -q -m as_user -n 2 --dist loadfile

test-compose: $(VENV)/has-test
	$(BIN)/pytest -q -m compose

lint: $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

benchmark-tools: $(VENV)/has-benchmark

$(VENV)/has-%: pyproject.toml $(LOCK) | $(BIN)/python
	@echo "Installing into $(VENV); the first time takes a few minutes."
	$(if $(TORCH_INDEX),$(INSTALL) --index-url $(TORCH_INDEX) torch)
	$(INSTALL) --editable ".[$*]"
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "qfraud needs Python 3.11 or later")'
	$(PYTHON) -m venv $(VENV)

# uv comes with Flower. It keeps the locked versions unless UPGRADE=--upgrade.
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
lock:
	$(COMPILE) $(UPGRADE) --all-extras pyproject.toml --output-file $(LOCK)
	$(COMPILE) --constraint $(LOCK) requirements/server.in --output-file requirements/server.txt
