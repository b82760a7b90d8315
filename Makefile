PYTHON ?= python3
BIN := .venv/bin
UV := .venv-uv/bin/uv

.PHONY: setup test test-trainer test-evaluation test-files lint test-gpu bench bench-gpu bench-raster

setup: .venv/ready

# Any Python will do to install uv. It starts outside the checkout, where pyenv does not insist on .python-version.
$(UV):
	cd / && $(PYTHON) -m venv --clear "$(CURDIR)/.venv-uv"
	.venv-uv/bin/pip install --quiet --only-binary :all: "uv>=0.14"

# uv finds or fetches the Python that .python-version names.
.venv/ready: pyproject.toml .python-version | $(UV)
	$(UV) venv --quiet --clear .venv
	$(UV) pip install --quiet --python .venv --only-binary :all: --compile-bytecode --editable ".[dev]"
	touch $@

# mypy finds a package by its folder's name, and a checkout may be called anything.
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .venv/typed && ln -sfn "$(CURDIR)" .venv/typed/panoless
	cd .venv/typed && ../bin/mypy --config-file panoless/pyproject.toml -p panoless

# Two parts at a time, the longest first. Torch's threads would spin against the other part's.
test: setup
	OMP_NUM_THREADS=1 $(MAKE) -j2 test-trainer lint test-blender test-evaluation test-files

TRAINER_TESTS := $(addprefix tests/test_,$(addsuffix .py,reconstruction paper raster surface command faults))

test-trainer: setup
	$(BIN)/pytest -q $(TRAINER_TESTS)

test-evaluation: setup
	$(BIN)/pytest -q tests/evaluation

# All that the other parts leave.
test-files: setup
	$(BIN)/pytest -q $(addprefix --ignore=,$(TRAINER_TESTS) tests/evaluation)

# Needs an NVIDIA GPU and the CUDA toolkit, but not Blender.
test-gpu: setup
	$(BIN)/pytest --device cuda tests/test_raster.py tests/test_reconstruction.py tests/test_paper.py

bench: setup
	$(BIN)/python benchmarks/sizes.py
	$(BIN)/python benchmarks/stages.py
	$(BIN)/python benchmarks/ball.py

# Needs what test-gpu does. Without DATASET, it renders one.
bench-gpu: setup
	$(BIN)/python benchmarks/gpu.py $(DATASET)

bench-raster: setup
	$(BIN)/python benchmarks/rasteriser.py

include blender.mk
