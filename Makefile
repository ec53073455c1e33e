PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

CLIENTS := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @google/gemini-cli@0.72.0 opencode-ai@1.19.5

.PHONY: demo test lint package clients minio torture soak docs bench

demo: $(VENV)/installed
	$(BIN)/amber demo

test: $(VENV)/installed-dev
	$(BIN)/pytest -q -n auto

lint: $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs from a wheel and from a git URL, outside the checkout, and runs the demo on each.
package: $(VENV)/installed-dev
	$(BIN)/python scripts/check_package.py

# Installs copies of the real agent clients, which `make test` then drives with no network.
clients:
	npm install --silent --prefix .clients $(CLIENTS)

# Installs MinIO from conda-forge, which the tests of the S3 mirror start on loopback.
minio:
	test -x .minio/bin/minio || micromamba create -qy -p $(CURDIR)/.minio -c conda-forge minio-server

# Runs every fault point, of which `make test` has a sample.
torture: $(VENV)/installed-dev
	$(BIN)/python -m tests.torture $(TORTURE)

soak: $(VENV)/installed-dev
	$(BIN)/python -m tests.torture.soak 600

docs: $(VENV)/installed
	$(BIN)/python scripts/write_reference.py > docs/reference.md

bench: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks $(BENCH)

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt --upgrade pip
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@
