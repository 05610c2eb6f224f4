# Each target sets up .venv by itself. They need Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
INSTALLED_DEV := .venv/installed-dev

# As pip does for a package that is not editable. Python itself may be told to write none.
BYTECODE := $(BIN)/python -m compileall -q streamred
PYTEST := $(BIN)/pytest --numprocesses auto

.PHONY: run test test-slow lint soak bench kafka-demo clean

run: $(INSTALLED)  ## The demo, on the sample that ships in the package
	@$(BIN)/streamred demo

test: $(INSTALLED_DEV)  ## ARGS go to pytest: make test ARGS="tests/engine -n 0"
	$(PYTEST) $(ARGS)

test-slow: $(INSTALLED_DEV)  ## The longer tests, which CI runs too
	$(PYTEST) -m "slow and not soak" $(ARGS)

lint: $(INSTALLED_DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: $(INSTALLED_DEV)  ## The longest fault tests, then the broker's tests on each older Kafka
	@status=0; \
	$(PYTEST) -m soak $(ARGS) || status=1; \
	for version in $$($(BIN)/python -c 'import testkit.broker as b; print(*b.OLDER_VERSIONS)'); do \
		echo "Kafka $$version"; \
		STREAMRED_KAFKA_VERSION=$$version $(PYTEST) -m "broker and not soak" \
			tests/integration tests/kafka $(ARGS) || status=1; \
	done; \
	exit $$status

bench: $(INSTALLED_DEV)  ## Every speed figure, or some parts: make bench ARGS="headline proofs"
	@$(BYTECODE)
	$(BIN)/python -m benchmarks $(ARGS)

kafka-demo: $(INSTALLED_DEV)  ## Raw readings through a real broker; needs Java and Maven, or Docker
	@$(BIN)/python -m scripts.kafka_demo

clean:
	rm -rf .venv .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache build dist

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml | $(BIN)/python
	@echo "Installing streamred in .venv ..."
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@$(BYTECODE)
	@touch $@

$(INSTALLED_DEV): pyproject.toml | $(BIN)/python
	@echo "Installing streamred and its test tools in .venv ..."
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@$(BYTECODE)
	@touch $@ $(INSTALLED)
