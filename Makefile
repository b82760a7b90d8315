PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup test lint test-gpu

setup: .venv/ready

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

# mypy finds a package by its folder's name, and a checkout may be called anything.
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .venv/typed && ln -sfn "$(CURDIR)" .venv/typed/panoless
	cd .venv/typed && ../bin/mypy --config-file panoless/pyproject.toml -p panoless

test: lint
	$(BIN)/pytest
