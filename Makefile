PYTHON ?= python3
BIN := .venv/bin

.PHONY: eval baseline demo test lint bench

eval: .venv/.runtime
	$(BIN)/evalkit run $(ARGS)

baseline: .venv/.runtime
	$(BIN)/evalkit baseline $(ARGS)

# The first command is meant to go red.
demo: .venv/.runtime
	$(BIN)/evalkit run --mode replay --agent examples/shop/agent.py:careless; test $$? -eq 1
	$(BIN)/evalkit compare --mode replay --tag orders --model smollm2:1.7b --model smollm2:135m

test: .venv/.dev
	$(BIN)/pytest -n auto $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.runtime
	$(BIN)/python -m benchmarks.speed $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.%: requirements/%.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -r $< -e .
	touch $@
