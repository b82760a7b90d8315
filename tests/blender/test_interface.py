"""The wheel has no window, so the panels draw into a layout that checks each call against this Blender's API."""

from types import SimpleNamespace

import bpy
import numpy as np
import pytest
import studio
from bl_ext.user_default.panoless.panoless_addon import panels


class CheckedLayout:
    def __init__(self, shown):
        vars(self)["shown"] = shown

    def __setattr__(self, name, value):
        assert name in bpy.types.UILayout.bl_rna.properties

    def __getattr__(self, name):
        parameters = bpy.types.UILayout.bl_rna.functions[name].parameters

        def call(*given, **named):
            named |= dict(zip(parameters.keys(), given, strict=False))
            for key, value in named.items():
                assert parameters[key].type != "ENUM" or value in parameters[key].enum_items
            assert "property" not in named or named["property"] in named["data"].bl_rna.properties
            self.shown.extend(named[key] for key in ("text", "property", "operator") if key in named)
            if name == "operator":
                group, _, operator = named["operator"].partition(".")
                return SimpleNamespace(rna=getattr(getattr(bpy.ops, group), operator).get_rna_type())
            return CheckedLayout(self.shown)

        return call


class Context:
    region = SimpleNamespace(width=2000)
    preferences = SimpleNamespace(system=SimpleNamespace(ui_scale=1))

    def __getattr__(self, name):
        return getattr(bpy.context, name)


def sidebar():
    """Every label, property and operator in the sidebar, in one string."""
    shown, context = [], Context()
    for panel in panels.CLASSES:
        if not hasattr(panel, "poll") or panel.poll(context):
            for method in {"draw", "draw_header_preset"} & set(vars(panel)):
                getattr(panel, method)(SimpleNamespace(layout=CheckedLayout(shown)), context)
    return " ".join(shown)


def test_the_sidebar_leads_from_set_up_to_a_world(preferences, tmp_path):
    preferences.python = ""
    assert "panoless.set_up_trainer" in sidebar() and "Select the shiny object" in sidebar()
    preferences.python = studio.TRAINER_PYTHON
    studio.ball()
    bpy.context.scene.panoless.material = "CUSTOM"
    assert "Sees about 100%" in sidebar() and "reflectance" in sidebar() and "set_up" not in sidebar()
    assert "Threshold" not in sidebar()
    bpy.ops.panoless.import_result(directory=str(studio.write_result(tmp_path, np.ones((8, 16, 3)))))
    for fill in ("SMOOTH", "COLOR", "HDRI"):
        bpy.context.scene.world.panoless.fill = fill
        assert "Threshold" in sidebar() and "panoless.add_sun" in sidebar()
    nodes = bpy.context.scene.world.node_tree.nodes
    nodes.remove(nodes["Tint"])
    assert "Threshold" not in sidebar()


def test_the_sidebar_says_what_is_known_of_clipped_light(preferences, tmp_path):
    def shown(**report):
        bpy.ops.panoless.import_result(directory=str(studio.write_result(tmp_path, np.ones((8, 16, 3)), **report)))
        return sidebar()

    assert "Some light is clipped" in shown(clipped=0.01) and bpy.context.scene.world.panoless.may_be_dim
    assert "inferred" in shown(clipped=0.01, sun={"lower_bound": False}) and "clipped" not in sidebar()
    assert not bpy.context.scene.world.panoless.may_be_dim
    assert "clipped" not in shown(clipped=0.0, sun=None) and "inferred" not in sidebar()


def test_the_sidebar_has_the_settings_of_each_kind_of_footage(preferences, monkeypatch):
    settings = bpy.context.scene.panoless
    settings.source = "CAPTURE"
    assert "panoless.draw_box" in sidebar() and "colour_space up" in sidebar() and "Left" not in sidebar()
    settings.source, settings.use_box = "TRACKED", True
    assert "camera" in sidebar() and "clip" in sidebar() and "Left" in sidebar() and "set_up" not in sidebar()
    monkeypatch.setattr(panels.trainer_setup, "lacks_footage", lambda: True)
    assert "Footage Support" in sidebar() and "panoless.set_up_trainer" in sidebar()


def test_the_sidebar_shows_progress_and_then_the_cause_and_the_log(windowed, tmp_path):
    bpy.ops.panoless.reconstruct_environment(capture=str(tmp_path / "nothing"))
    assert "Starting the trainer 0% panoless.cancel" in sidebar()
    studio.wait_for(lambda: not windowed.tick())
    assert "does not exist" in sidebar() and "Log:" in sidebar() and "panoless.cancel" not in sidebar()


@pytest.mark.parametrize("python", ["", "my/python"])
def test_the_preferences_list_the_diagnosis(preferences, python):
    preferences.python = python
    preferences.diagnosis = (
        '{"python": "/p", "python_version": "3.12", "device": "CPU", "packages": {"torch": null},'
        ' "problems": ["No torch."], "ready": false}'
    )
    shown = []
    own = SimpleNamespace(layout=CheckedLayout(shown), python=python, bl_rna=preferences.bl_rna)
    type(preferences).draw(own, Context())
    assert {"3.12   /p", "CPU", "not installed", "No torch."} <= set(shown)
    assert ("panoless.set_up_trainer" in shown) == (not python)
