PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
PYTEST := $(BIN)/pytest -q -n 2 --dist worksteal
SAMPLE := build/synthetic-session.jsonl
export HOST_INSTALLS ?= $(CURDIR)/.hosts
# Tests start hundreds of processes, each of which would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test lint test-shared test-postgres test-hosts test-model test-wheels lock

demo: $(SAMPLE)
	$(BIN)/unabridged replay $(SAMPLE) --budget 24k
	@echo
	$(BIN)/unabridged checkpoint $(SAMPLE) --checkpoint-tokens 450

docs: $(READY)
	$(BIN)/python docs/tables.py

test: $(READY)
	$(PYTEST)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# SHARED_INPUT names a folder with transcripts/ and captures/ in it.
test-shared: $(READY)
	@test -d "$(SHARED_INPUT)/transcripts" || { echo "set SHARED_INPUT; see docs/contributing.md"; exit 2; }
	SHARED_INPUT="$(abspath $(SHARED_INPUT))" $(PYTEST) -m "shared and not postgres"

# With SHARED_INPUT, it also runs the gateway's tests on real sessions.
POSTGRES_TESTS = postgres$(if $(SHARED_INPUT),, and not shared)
test-postgres: $(READY)
	SHARED_INPUT="$(abspath $(SHARED_INPUT))" tests/with_postgres.sh $(PYTEST) -m "$(POSTGRES_TESTS)"

HOST_TESTS ?= hosts
test-hosts: $(READY)
	tests/hosts/install.sh "$(HOST_INSTALLS)"
	tests/hosts/isolated.sh $(PYTEST) -m "$(HOST_TESTS)" tests/hosts

SESSIONS ?= $(SAMPLE)
test-model: $(SAMPLE)
	tests/model/install.sh "$(HOST_INSTALLS)"
	tests/hosts/isolated.sh $(BIN)/python -m tests.model.small_window
	tests/hosts/isolated.sh tests/model/run.sh $(SESSIONS)

test-wheels:
	tests/wheels.sh

$(SAMPLE): examples/synthetic_session.py $(READY)
	@mkdir -p build
	$(BIN)/python $< > $@

lock:
	uv pip compile -q --universal --python-version 3.11 --group dev pyproject.toml \
		--no-annotate --custom-compile-command "make lock" -o requirements.txt

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -r requirements.txt
	$(BIN)/python -m pip install -q --no-deps --no-build-isolation -e .
	@touch $@
