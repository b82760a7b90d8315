# The Blender side: the extension's zip, the demo, and tests on the oldest and the newest supported bpy.

OLDEST := .venv-oldest
NEWEST := .venv-newest

.PHONY: zip demo test-blender test-oldest-blender test-newest-blender bench-blender window-check

zip: setup
	$(BIN)/python tools/extension.py

demo: setup
	$(BIN)/python tools/demo.py out/demo

# bpy_environment(Python, requirement). Each bpy is built for one Python, which pyenv shows only when it is selected.
define bpy_environment
	PYENV_VERSION=$(1) $(UV) venv --quiet --no-project --clear --python $(1) $(@D)
	$(UV) pip install --quiet --python $(@D) --only-binary :all: "$(2)" OpenEXR pillow psutil pytest
	touch $@
endef

$(OLDEST)/ready: blender.mk | $(UV)
	$(call bpy_environment,3.11,bpy==4.5.*)

$(NEWEST)/ready: blender.mk | $(UV)
	$(call bpy_environment,3.13,bpy>=5.3)

# Both Blenders run the trainer in .venv. They take turns, since they share a profile.
test-blender: setup
	$(MAKE) -j1 test-oldest-blender test-newest-blender

test-oldest-blender: setup $(OLDEST)/ready
	$(OLDEST)/bin/pytest -q tests/blender

test-newest-blender: setup $(NEWEST)/ready
	$(NEWEST)/bin/pytest -q tests/blender

bench-blender: export PANOLESS_BLENDER := $(OLDEST)/bin/python
bench-blender: setup $(OLDEST)/ready
	$(BIN)/python tools/in_blender.py benchmarks/addon.py
	$(BIN)/python tools/in_blender.py benchmarks/generator.py

# Clicks through the sidebar in a real window and saves screenshots. tools/window/run.py lists what it needs.
window-check: setup
	$(BIN)/python tools/window/run.py out/window
