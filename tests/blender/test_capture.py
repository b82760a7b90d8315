"""Rendering from the open scene: what it leaves alone, and what stops it."""

import json
import subprocess
import sys
from pathlib import Path

import addon_utils
import bpy
import numpy as np
import psutil
import pytest
import studio
from bl_ext.user_default.panoless.panoless_addon.arc_preview import preview_arc

MODULE = studio.panoless.__name__


def snapshot():
    """Every plain value of the scene, its render settings and its objects, and every datablock's name."""
    scene = bpy.context.scene
    owners = [scene, scene.render, scene.render.image_settings, scene.cycles, scene.view_settings, *scene.objects]
    values = [
        (one.identifier, str(np.array(getattr(owner, one.identifier))))
        for owner in (*owners, bpy.context.view_layer)
        for one in owner.bl_rna.properties
        if one.type != "COLLECTION" and not getattr(one, "is_deprecated", False)
    ]
    return values, sorted(map(repr, bpy.data.user_map())), bpy.data.filepath


@pytest.fixture
def settings():
    studio.coded_world()
    bpy.ops.object.camera_add(location=(5, 0, 0))
    bpy.context.scene.camera = bpy.context.active_object
    studio.ball("Boule à 50% --x", location=(0, 1, 0), metallic=0)
    settings = bpy.context.scene.panoless
    settings.size, settings.samples, settings.train_views = 96, 1, 12
    return settings


def test_a_dataset_from_an_unsaved_file_leaves_the_scene_untouched(settings, home):
    bpy.data.scenes.new("A scene that sorts first")
    settings.as_mirror, settings.test_views, settings.distance, settings.size = True, 2, 6, 320
    settings.span_horizontal = settings.span_vertical = np.radians(10)
    estimate, before = preview_arc(bpy.context), snapshot()
    assert bpy.ops.panoless.render_dataset() == {"FINISHED"}
    assert snapshot() == before
    dataset = Path(settings.capture)
    assert dataset.is_relative_to(home) and len(list(dataset.glob("test/r_?.png"))) == 2

    poses = np.array(
        [one["transform_matrix"] for one in json.loads((dataset / "transforms_train.json").read_text())["frames"]]
    )
    assert poses[:, :3, 3] == pytest.approx(estimate.lines[::16], abs=1e-4)
    assert np.linalg.norm(poses[:, :3, 3] - (0, 1, 0), axis=1) == pytest.approx(6, abs=1e-3)
    middle = studio.read_exr(dataset / "train/r_0.exr")[158:162, 158:162, :3].mean((0, 1))
    assert middle == pytest.approx(studio.code(poses[0, :3, 2]), abs=0.03)
    assert estimate.coverage == pytest.approx(json.loads((dataset / "dataset.json").read_text())["coverage"], abs=0.05)
    assert not list(Path(bpy.app.tempdir).glob("panoless-*"))


def test_the_estimate_follows_the_shape_and_the_arc(settings):
    assert preview_arc(bpy.context).coverage > 0.95
    bpy.ops.mesh.primitive_circle_add(fill_type="NGON", rotation=(np.pi / 2, 0, 0))
    settings.distance, settings.elevation, settings.span_horizontal, settings.span_vertical = 2, 0, 0, 0
    cone = (1 - np.cos(np.arctan(1 / 2))) / 2
    assert preview_arc(bpy.context).coverage == pytest.approx(cone, rel=0.3)
    settings.span_horizontal = np.radians(50)
    assert preview_arc(bpy.context).coverage > 2 * cone


def test_mistakes_are_refused_before_anything_starts(settings, home):
    def refused(cause):
        with pytest.raises(RuntimeError, match=cause) as refusal:
            bpy.ops.panoless.reconstruct_environment()
        assert "Traceback" not in str(refusal.value) and not home.exists()

    settings.distance = 0.5
    refused("would touch")
    settings.reflector = bpy.context.scene.camera
    refused("needs faces")
    painted = bpy.data.images.new("Painted", 2, 2)
    painted.pixels[0] = 1
    bpy.context.scene.world.node_tree.nodes.new("ShaderNodeTexEnvironment").image = painted
    refused("'Painted' has changes")
    settings.reflector = bpy.context.view_layer.objects.active = None
    refused("Select the shiny object")
    settings.source = "CAPTURE"
    refused("Choose a video")
    settings.capture = "//plates"
    refused("not saved")


def press_cancel(running):
    bpy.ops.panoless.cancel()
    studio.wait_for(lambda: not running.tick())
    assert running.job.state == "cancelled"


def load_a_file(running):
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)


def disable_the_add_on(running):
    addon_utils.disable(MODULE, default_set=True)
    addon_utils.enable(MODULE, default_set=True)


@pytest.mark.parametrize("stop", [press_cancel, load_a_file, disable_the_add_on])
def test_no_process_or_file_outlives_a_stopped_render(settings, windowed, home, stop):
    settings.train_views, before = 2000, snapshot()
    assert bpy.ops.panoless.render_dataset() == {"FINISHED"}
    assert not bpy.ops.panoless.reconstruct_environment.poll()
    studio.wait_for(lambda: windowed.job.stage == "Rendering the true maps" or not windowed.busy(), windowed.tick)
    assert psutil.Process().children() and list(home.rglob("*.unfinished-*"))
    stop(windowed)
    assert not psutil.Process().children() and not list((home / "PanoLess").iterdir())
    assert bpy.ops.panoless.reconstruct_environment.poll()
    assert stop is load_a_file or snapshot() == before


def test_no_process_outlives_a_killed_blender(settings, tmp_path):
    settings.samples = 4096  # the kill lands inside one long render
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scene.blend"))
    script = (
        f"import bpy, addon_utils, sys; addon_utils.enable({MODULE!r}, default_set=True);"
        "bpy.ops.wm.open_mainfile(filepath=sys.argv[1]); bpy.ops.panoless.render_dataset()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, bpy.data.filepath], stdout=subprocess.PIPE, text=True
    ) as blender:
        assert "PanoLess: Rendering the true maps\n" in blender.stdout
        (renderer,) = psutil.Process(blender.pid).children()
        blender.kill()
    studio.wait_for(lambda: studio.has_ended(renderer))
    assert not list(tmp_path.rglob("environment.exr"))
