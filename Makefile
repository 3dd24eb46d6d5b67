PYTHON ?= python3
BIN := .venv/bin

.PHONY: eval baseline test lint

eval: .venv/.runtime
	$(BIN)/evalkit run $(ARGS)

baseline: .venv/.runtime
	$(BIN)/evalkit baseline $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n auto $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.%: requirements/%.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -r $< -e .
	touch $@
