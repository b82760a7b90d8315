PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup test lint test-gpu bench bench-gpu bench-raster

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
	$(BIN)/pytest --ignore tests/blender
	$(MAKE) test-blender

# Needs an NVIDIA GPU and the CUDA toolkit, but not Blender.
test-gpu: setup
	$(BIN)/pytest --device cuda tests/test_raster.py tests/test_reconstruction.py tests/test_paper.py

bench: setup
	$(BIN)/python benchmarks/sizes.py
	$(BIN)/python benchmarks/stages.py

# Needs what test-gpu does. Without DATASET, it renders one.
bench-gpu: setup
	$(BIN)/python benchmarks/gpu.py $(DATASET)

bench-raster: setup
	$(BIN)/python benchmarks/rasteriser.py

include blender.mk
