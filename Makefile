PYTHON ?= python3
BIN := .venv/bin

.PHONY: eval baseline demo test test-openai1 lint bench

eval: .venv/.runtime
	$(BIN)/evalkit run $(ARGS)

baseline: .venv/.runtime
	$(BIN)/evalkit baseline $(ARGS)

demo: .venv/.runtime
	PATH="$(CURDIR)/$(BIN):$$PATH" examples/demo/run.sh

test: .venv/.dev
	$(BIN)/pytest -n auto $(ARGS)

# The folder stands in front of .venv's own openai.
test-openai1: .venv/.dev .venv/openai1
	PYTHONPATH=$(CURDIR)/.venv/openai1 $(BIN)/pytest tests/adapters/test_openai_versions.py $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.runtime
	$(BIN)/python -m benchmarks.speed $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/openai1: requirements/openai1.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target $@ -r $<
	touch $@

.venv/.%: requirements/%.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -r $< -e .
	touch $@
