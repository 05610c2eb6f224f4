# Each target sets up .venv by itself. They need Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
INSTALLED_DEV := .venv/installed-dev

.PHONY: run test lint soak bench kafka-demo clean

run: $(INSTALLED)  ## The demo, on the sample that ships in the package
	@$(BIN)/streamred demo

test: $(INSTALLED_DEV)  ## ARGS go to pytest: make test ARGS="-m 'not broker and not soak'"
	$(BIN)/pytest $(ARGS)

lint: $(INSTALLED_DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

soak: $(INSTALLED_DEV)  ## The fault tests that are too long for every run
	$(BIN)/pytest -m soak $(ARGS)

bench: $(INSTALLED_DEV)
	$(BIN)/python -m benchmarks $(ARGS)

kafka-demo: $(INSTALLED_DEV)  ## The sample through a real broker; needs Docker, or Java and Maven
	@$(BIN)/python -m scripts.kafka_demo

clean:
	rm -rf .venv .hypothesis .mypy_cache .pytest_cache .ruff_cache build dist

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml | $(BIN)/python
	@echo "Installing streamred in .venv ..."
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(INSTALLED_DEV): pyproject.toml | $(BIN)/python
	@echo "Installing streamred and its test tools in .venv ..."
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ $(INSTALLED)
