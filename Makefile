PYTHON ?= python3
BIN := .venv/bin
PACKAGES := cli core metric_defs producers sinks streams views
# The editable install links each file, so it is redone when the list of files changes.
LINKED := .venv/.linked-$(shell find $(PACKAGES) -type f -not -name '*.pyc' | sort | cksum | cut -d' ' -f1)

.PHONY: install demo check test lint services stack chaos bench lock

# As pip does for a wheel; where Python may write no bytecode, each command would else compile itself anew.
install: $(LINKED)
	@$(BIN)/python -m compileall -q build/__editable__*

.venv/.dependencies: requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.lock
	@touch $@

$(LINKED): .venv/.dependencies pyproject.toml
	$(BIN)/pip install --quiet --no-deps --editable . --config-settings editable_mode=strict 2>.venv/install.log \
		|| { cat .venv/install.log; exit 1; }
	@rm -f .venv/.linked-*
	@touch $@

demo: install
	@rm -rf examples/demo/archive
	@PATH="$(CURDIR)/$(BIN):$$PATH" examples/demo/demo.sh demo.html

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

services: install
	$(BIN)/python -m tests.services.fetch

check: lint
	$(BIN)/pytest --numprocesses=2 --no-services

test: lint services
	$(BIN)/pytest --numprocesses=3

stack: services
	$(BIN)/python -m tests.services.stack

chaos: services
	@$(BIN)/python -m tests.chaos.run $(CHAOS)

bench: services
	@$(BIN)/python -m bench.run $(BENCH)

lock:
	$(BIN)/uv pip compile --quiet --all-extras --python-version 3.11 --no-header --no-annotate \
		--output-file requirements.lock pyproject.toml
