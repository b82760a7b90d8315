"""What the first release wrote opens whole in Blender. `../stored/README.md` says how the samples were made."""

import json
import math
import re
import shutil
from operator import attrgetter
from pathlib import Path

import bpy
import numpy as np
import pytest
import studio

ROOT = Path(__file__).parents[2]
SAVED_SETTINGS = {
    "source": "TRACKED",
    "capture": "//dataset",
    "use_box": True,
    "box": (0.125, 0.375, 0.625, 0.875),
    "colour_space": "Apple Log",
    "up": "-Y",
    "output": "//runs",
    "path": "HANDHELD",
    "span_horizontal": math.radians(40),
    "span_vertical": math.radians(20),
    "azimuth": math.radians(30),
    "elevation": math.radians(-10),
    "distance": 7.5,
    "train_views": 24,
    "test_views": 3,
    "size": 200,
    "samples": 8,
    "as_mirror": True,
    "show_cameras": True,
    "preset": "DRAFT",
    "device": "CPU",
    "material": "copper",
    "reflectance": (0.75, 0.5, 0.25),
    "map_height": "1024",
}


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(ROOT / "tests/stored/efae1c5.tar.xz", tmp_path, filter="data")
    return tmp_path


def texel(visibility, pick):
    """The row and column, away from the poles, that `pick` chooses by visibility."""
    band = visibility[8:24, :, 0]
    row, column = np.unravel_index(pick(band), band.shape)
    return row + 8, column


def test_each_setting_has_its_saved_value(stored):
    bpy.ops.wm.open_mainfile(filepath=str(stored / "scene.blend"))
    settings = bpy.context.scene.panoless
    for name, value in SAVED_SETTINGS.items():
        found = getattr(settings, name)
        assert (tuple(found) if isinstance(value, tuple) else found) == pytest.approx(value), name
    assert settings.reflector == bpy.data.objects["Teapot"]
    assert settings.clip == bpy.data.movieclips["r_0.png"]


def test_a_saved_world_keeps_its_look_and_its_tools(stored):
    bpy.ops.wm.open_mainfile(filepath=str(stored / "scene.blend"))
    world = bpy.context.scene.world
    assert (world.panoless.result, world.panoless.fill) == ("//standard", "COLOR")
    environment = studio.read_exr(stored / "standard/environment.exr")
    visibility = studio.read_exr(stored / "standard/visibility.exr")
    turned = np.roll(studio.texel_directions(32), 16, axis=1)  # by the saved quarter turn
    gain = 2 * np.array([1, 0.5, 0.25])  # the saved strength and tint
    seen = texel(visibility, np.argmax)
    assert studio.sky(turned[seen]) == pytest.approx(gain * environment[seen], rel=0.01)
    assert studio.sky(turned[texel(visibility, np.argmin)]) == pytest.approx(gain * [0.25, 0.5, 0.75], rel=0.01)
    mask = world.node_tree.nodes["Visibility Mask"].inputs
    assert (mask["Threshold"].default_value, mask["Feather"].default_value) == (0.625, 0.125)
    bpy.ops.panoless.import_reflector()
    assert len(bpy.data.collections["PanoLess Capture"].objects) == 12 + 1


def test_a_saved_sun_lamp_gives_its_light_back(stored):
    bpy.ops.wm.open_mainfile(filepath=str(stored / "scene.blend"))
    world = bpy.context.scene.world = bpy.data.worlds["PanoLess sunny"]
    assert world.panoless.sun.data.energy == pytest.approx(2.852, abs=0.001)
    toward_sun = studio.texel_directions(32)[8, 20]
    assert studio.sky(toward_sun).max() < 10
    bpy.ops.panoless.remove_sun()
    assert "PanoLess Sun" not in bpy.data.objects
    assert studio.sky(toward_sun) == pytest.approx([400, 300, 200], rel=0.02)


@pytest.mark.parametrize(("name", "meshes"), [("standard", 1), ("paper", 0)])
def test_a_result_imports_with_its_map_cameras_and_mesh(stored, name, meshes):
    bpy.ops.panoless.import_result(directory=str(stored / name))
    environment = studio.read_exr(stored / name / "environment.exr")
    for index in ((10, 5), (16, 32), (22, 50)):
        assert studio.sky(studio.texel_directions(32)[index]) == pytest.approx(environment[index], abs=0.005)
    bpy.ops.panoless.import_reflector()
    added = bpy.data.collections["PanoLess Capture"].objects
    frames = json.loads((stored / name / "cameras.json").read_text())["frames"]
    assert len(added) == len(frames) + meshes
    for frame in frames:
        pose = added[Path(frame["file_path"]).stem].matrix_world
        np.testing.assert_allclose(pose, frame["transform_matrix"], atol=1e-5)
    if meshes:
        vertices = np.array([vertex.co for vertex in added["Reflector"].data.vertices])
        assert np.median(np.linalg.norm(vertices - (3, -2, 1), axis=1)) == pytest.approx(0.43, abs=0.05)


def test_every_name_in_the_scripting_docs_exists():
    text = (ROOT / "docs/blender.md").read_text("utf-8")
    calls = re.findall(r"bpy\.ops\.(panoless\.\w+)\((?:(\w+)=)?", text)
    fields = re.findall(r"\bsettings\.(\w+)", text)
    assert calls and fields
    for operator, argument in calls:
        properties = attrgetter(operator)(bpy.ops).get_rna_type().properties
        assert not argument or argument in properties
    assert set(fields) <= set(bpy.context.scene.panoless.bl_rna.properties.keys())
