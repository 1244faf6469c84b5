PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint bench docs pymanopt-tests

run: $(VENV)/.has-plot
	$(BIN)/manifoldkit quotient

test: $(VENV)/.has-test
	$(BIN)/pytest -q -n auto

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(AREAS)

docs: $(VENV)/.has-docs
	$(BIN)/zensical build --strict --clean

# Pymanopt's own tests, from its source archive, with our manifolds in place of its own.
SUITE := build/pymanopt-2.2.1/tests
pymanopt-tests: $(VENV)/.has-test | $(SUITE)
	PYTHONPATH=tests/adapters $(BIN)/pytest -q --noconftest -p pymanopt_suite $(SUITE)/optimizers \
		$(patsubst %,$(SUITE)/manifolds/test_%.py,sphere stiefel grassmann complex_grassmann oblique euclidean)

$(SUITE): | $(VENV)/.has-test
	$(BIN)/python -m pip download --quiet --no-deps --no-binary pymanopt --dest build pymanopt==2.2.1
	tar -xzf build/pymanopt-2.2.1.tar.gz -C build

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra of pyproject.toml, so that a target installs only what it needs.
$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
