# The Blender side: the extension's zip, the demo, and tests on the oldest and the newest supported bpy.

# The newest bpy needs Python 3.13. PYENV_VERSION only matters where python3.13 is a pyenv shim.
NEWEST_PYTHON ?= PYENV_VERSION=3.13 python3.13
NEWEST := .venv-newest

.PHONY: zip demo test-blender test-oldest-blender test-newest-blender bench-blender window-check

zip: setup
	$(BIN)/python tools/extension.py

demo: setup
	$(BIN)/python tools/demo.py out/demo

$(NEWEST)/ready: blender.mk
	$(NEWEST_PYTHON) -m venv $(NEWEST)
	$(NEWEST)/bin/pip install --quiet --no-compile --upgrade bpy OpenEXR pillow psutil pytest
	touch $@

# Both Blenders run the trainer in .venv.
test-blender: test-oldest-blender test-newest-blender

test-oldest-blender: setup
	$(BIN)/pytest -q tests/blender

test-newest-blender: setup $(NEWEST)/ready
	PANOLESS_TEST_PYTHON="$(CURDIR)/$(BIN)/python" $(NEWEST)/bin/pytest -q tests/blender

bench-blender: setup
	$(BIN)/python benchmarks/addon.py
	$(BIN)/python benchmarks/generator.py

# Clicks through the sidebar in a real window and saves screenshots. tools/window/run.py lists what it needs.
window-check: setup
	$(BIN)/python tools/window/run.py out/window
