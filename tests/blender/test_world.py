"""Importing a result, and what Cycles makes of the world."""

import json
import shutil
import subprocess
import sys
import webbrowser

import bpy
import numpy as np
import pytest
import studio
from bpy_extras.object_utils import world_to_camera_view
from mathutils import Vector

DIRECTIONS = studio.texel_directions(64)
FRONT, BACK, LEFT = (1, 0, 0), (-1, 0, 0), (0, 1, 0)
SUN = np.array([0.48, -0.6, 0.64])


def imported(folder):
    assert bpy.ops.panoless.import_result(directory=str(folder)) == {"FINISHED"}
    return bpy.context.scene.world


@pytest.fixture
def result(tmp_path):
    """Fully seen toward +X, not at all toward -X, and half seen in between."""
    return studio.write_result(tmp_path / "résultat 1", studio.code(DIRECTIONS), 0.5 + 0.5 * DIRECTIONS[..., 0])


def test_rotation_strength_and_tint(result):
    nodes = imported(result).node_tree.nodes
    for direction in studio.AROUND:
        assert studio.sky(direction) == pytest.approx(studio.code(direction), abs=0.01)
    nodes["Rotation"].inputs["Angle"].default_value = np.pi / 2
    nodes["Strength"].inputs["Strength"].default_value = 2
    nodes["Tint"].inputs[7].default_value = (1, 0.5, 0.25, 1)
    assert studio.sky(LEFT) == pytest.approx(studio.code(FRONT) * [2, 1, 0.5], rel=0.01)


def test_the_mask_picks_what_fills_unseen_directions(result, tmp_path):
    world = imported(result)
    mask = world.node_tree.nodes["Visibility Mask"].inputs
    world.panoless.fill, mask["Fill Color"].default_value = "COLOR", (0, 0, 8, 1)
    assert studio.sky(FRONT) == pytest.approx(studio.code(FRONT), rel=0.01)
    assert studio.sky(BACK) == pytest.approx([0, 0, 8], abs=0.01)
    assert studio.sky(LEFT) == pytest.approx(np.mean([studio.code(LEFT), (0, 0, 8)], 0), rel=0.01)

    studio.write_exr(tmp_path / "other.exr", np.full((8, 16, 3), 7))
    world.panoless.fill = "HDRI"
    world.node_tree.nodes["Fill HDRI"].image = bpy.data.images.load(str(tmp_path / "other.exr"))
    assert studio.sky(BACK) == pytest.approx([7, 7, 7], rel=0.01)

    mask["Show Mask"].default_value, mask["Feather"].default_value = True, 0
    for threshold, expected in ((0.45, 1), (0.55, 0)):
        mask["Threshold"].default_value = threshold
        assert studio.sky(LEFT) == pytest.approx([expected] * 3, abs=0.001)


def test_the_old_world_is_kept_and_undo_brings_it_back(result, tmp_path):
    studio.coded_world()
    bpy.ops.ed.undo_push(message="Before")
    bpy.ops.panoless.import_result("EXEC_DEFAULT", True, directory=str(result))
    bpy.ops.ed.undo()
    assert [world.name for world in bpy.data.worlds] == [bpy.context.scene.world.name] == ["True"]
    imported(result)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "kept.blend"))
    bpy.ops.wm.revert_mainfile()
    assert "True" in bpy.data.worlds and bpy.context.scene.world.name != "True"


def test_a_second_result_in_the_same_folder_never_shows_the_first(result):
    first = imported(result)
    studio.write_result(result, np.full((64, 128, 3), 1000.0))
    imported(result)
    assert studio.sky(FRONT) == pytest.approx([1000] * 3, rel=0.001)
    bpy.context.scene.world = first
    assert studio.sky(FRONT) == pytest.approx(studio.code(FRONT), rel=0.01)


def sunny_result(folder):
    directions = studio.texel_directions(128)
    disc = directions @ SUN > np.cos(np.radians(2))
    return studio.write_result(folder, 0.2 * studio.code(directions) + disc[..., None] * [1200, 1000, 700])


def test_a_moved_file_renders_without_the_add_on_or_the_result(tmp_path):
    nodes = imported(sunny_result(tmp_path / "here" / "result")).node_tree.nodes
    bpy.ops.panoless.add_sun()
    nodes["Strength"].inputs["Strength"].default_value = 2
    studio.ball(metallic=0)
    expected = studio.shoot((0, 0, -1), (0, 0, 3), samples=64)
    bpy.ops.object.camera_add(location=(0, 0, 3))
    bpy.context.scene.camera = bpy.context.active_object
    bpy.context.scene.camera.data.type, bpy.context.scene.camera.data.ortho_scale = "ORTHO", 1e-3
    bpy.context.scene.render.filepath = "//farm.exr"
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "here" / "shot.blend"))
    shutil.move(tmp_path / "here" / "shot.blend", tmp_path)
    shutil.rmtree(tmp_path / "here")
    farm = (
        "import bpy, sys; bpy.ops.wm.read_factory_settings(); assert not hasattr(bpy.types.Scene, 'panoless');"
        "bpy.ops.wm.open_mainfile(filepath=sys.argv[1], use_scripts=False); bpy.ops.render.render(write_still=True)"
    )
    subprocess.run([sys.executable, "-c", farm, tmp_path / "shot.blend"], check=True)
    assert studio.relative_error(studio.read_exr(tmp_path / "farm.exr"), expected) < 0.01


def test_a_sun_lamp_takes_over_the_brightest_region_without_adding_light(tmp_path):
    world = imported(sunny_result(tmp_path))
    nodes = world.node_tree.nodes

    def look(angle, strength, tint):
        nodes["Rotation"].inputs["Angle"].default_value = angle
        nodes["Strength"].inputs["Strength"].default_value = strength
        nodes["Tint"].inputs[7].default_value = tint

    look(1.0, 2.0, (0.5, 1, 0.8, 1))
    before = studio.diffuse_ball()
    look(0.0, 1.0, (1, 1, 1, 1))
    bpy.ops.panoless.add_sun()
    lamp = world.panoless.sun
    bpy.context.view_layer.update()
    assert np.degrees(Vector(SUN).angle(lamp.matrix_world.col[2].xyz)) < 0.5
    assert np.degrees(lamp.data.angle) == pytest.approx(4, rel=0.15)
    with pytest.raises(RuntimeError, match="already"):
        bpy.ops.panoless.add_sun()

    look(1.0, 2.0, (0.5, 1, 0.8, 1))
    assert studio.relative_error(studio.diffuse_ball(), before) < 0.015
    look(0.0, 1.0, (1, 1, 1, 1))
    assert studio.sky(SUN).max() < 2
    bpy.ops.panoless.remove_sun()
    assert not bpy.context.scene.objects and studio.sky(SUN).max() > 1000


def test_an_inferred_sun_becomes_a_lamp_though_it_was_never_seen(tmp_path):
    environment = studio.read_exr(sunny_result(tmp_path / "seen") / "environment.exr")[..., :3]
    unseen = np.zeros(environment.shape[:2])
    imported(studio.write_result(tmp_path / "unseen", environment, unseen))
    with pytest.raises(RuntimeError, match="bright enough"):
        bpy.ops.panoless.add_sun()
    world = imported(studio.write_result(tmp_path / "inferred", environment, unseen, sun={"lower_bound": False}))
    bpy.ops.panoless.add_sun()
    bpy.context.view_layer.update()
    assert np.degrees(Vector(SUN).angle(world.panoless.sun.matrix_world.col[2].xyz)) < 0.5


def test_a_new_world_hides_the_old_ones_sun_and_an_even_sky_has_none(tmp_path, result):
    old = imported(sunny_result(tmp_path / "sunny"))
    bpy.ops.panoless.add_sun()
    imported(result)
    assert old.panoless.sun.hide_render
    with pytest.raises(RuntimeError, match="bright enough"):
        bpy.ops.panoless.add_sun()


def test_check_balls_are_a_mirror_and_18_percent_grey(tmp_path):
    imported(studio.write_result(tmp_path, np.full((8, 16, 3), 2.0)))
    bpy.context.scene.cursor.location = (0, 0, 5)
    bpy.ops.panoless.add_check_balls(radius=0.25)
    for name, side, expected in (("Chrome Ball", -1, 2), ("Grey Ball", 1, 0.36)):
        assert bpy.data.objects[name].dimensions.z == pytest.approx(0.5)
        seen = studio.shoot((-side, 0, 0), (3 * side, 0, 5), samples=256)
        assert seen[..., :3].mean() == pytest.approx(expected, rel=0.02)


def test_imported_cameras_keep_their_lens(result):
    pose = [[1, 0, 0, 1], [0, 1, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]]
    lens = {"w": 300, "h": 400, "fl_x": 500, "cx": 130, "cy": 240}
    (result / "cameras.json").write_text(
        json.dumps(lens | {"frames": [{"file_path": "a/b.jpg", "transform_matrix": pose}]})
    )
    imported(result)
    bpy.ops.panoless.import_reflector()
    scene = bpy.context.scene
    scene.render.resolution_x, scene.render.resolution_y = 300, 400
    bpy.context.view_layer.update()
    x, y, _ = world_to_camera_view(scene, bpy.data.objects["b"], Vector((1.2, 2.4, 1)))
    assert (300 * x, 400 * (1 - y)) == pytest.approx((130 + 50, 240 - 100), abs=0.01)


def test_the_report_opens_and_a_lost_folder_is_named(result, monkeypatch):
    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    (result / "report.html").write_text("<p>")
    imported(result)
    bpy.ops.panoless.open_report()
    assert opened == [(result / "report.html").as_uri()]
    shutil.rmtree(result)
    with pytest.raises(RuntimeError, match="résultat 1 is gone"):
        bpy.ops.panoless.open_report()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("report.json", "{}", "not a PanoLess result"),
        ("report.json", '{"format_version": 99}', "update PanoLess"),
        ("visibility.exr", "junk", "visibility.exr"),
    ],
)
def test_a_bad_result_changes_nothing(result, name, content, cause):
    (result / name).write_text(content)
    with pytest.raises(RuntimeError, match=cause) as refusal:
        imported(result)
    assert "Traceback" not in str(refusal.value)
    assert not bpy.data.worlds and not bpy.data.images
