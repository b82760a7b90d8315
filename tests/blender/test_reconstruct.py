"""The whole way round, with the real trainer: a world, its reflections, and the world again."""

import json
import webbrowser
from pathlib import Path

import bpy
import numpy as np
import psutil
import pytest
import studio
from bl_ext.user_default.panoless.panoless_addon import running

CENTRE = (2, -1, 0.5)


def set_small_capture():
    settings = bpy.context.scene.panoless
    settings.size, settings.samples, settings.train_views, settings.preset = 160, 8, 16, "DRAFT"
    return settings


def test_a_direction_coded_world_comes_back_the_same_way_round_and_as_bright(tmp_path, monkeypatch):
    studio.coded_world()
    original = studio.ball(location=CENTRE)
    set_small_capture().samples = 4
    (tmp_path / "mon été").mkdir()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "mon été" / "shot 1.blend"))
    assert bpy.ops.panoless.reconstruct_environment() == {"FINISHED"}
    world = bpy.context.scene.world
    result = Path(world.panoless.result)
    assert result == tmp_path / "mon été" / "panoless" / "Ball_001" / "result"
    assert bpy.data.worlds["True"].use_fake_user
    for direction in studio.AROUND:
        assert studio.sky(direction) == pytest.approx(studio.code(direction), abs=0.03 * studio.CODE_GAIN)
    world.node_tree.nodes["Visibility Mask"].inputs["Show Mask"].default_value = True
    assert studio.sky((0, -1, 0)) == pytest.approx([1, 1, 1], abs=0.01)

    bpy.ops.panoless.import_reflector()
    bpy.context.view_layer.update()
    added = bpy.data.collections["PanoLess Capture"].objects
    points = np.array([added["Reflector"].matrix_world @ vertex.co for vertex in added["Reflector"].data.vertices])
    assert np.median(np.abs(np.linalg.norm(points - original.location, axis=1) - 1)) < 0.02
    listed = json.loads((result.parent / "capture" / "transforms_train.json").read_text())["frames"]
    assert len(added) == len(listed) + 1
    assert np.array(added["r_3"].matrix_world) == pytest.approx(np.array(listed[3]["transform_matrix"]), abs=0.05)

    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    bpy.ops.panoless.open_report()
    assert opened == [(result / "report.html").as_uri()]


@pytest.fixture(scope="module")
def city_capture(tmp_path_factory):
    """Its HDRI has a sun, thousands of times brighter than the sky."""
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    studio.hdri_world(studio.CITY)
    studio.ball()
    settings = set_small_capture()
    settings.output, settings.train_views, settings.samples = str(tmp_path_factory.mktemp("cité 2")), 24, 16
    bpy.ops.panoless.render_dataset()
    return Path(settings.capture)


def test_a_diffuse_ball_is_lit_within_3_percent(city_capture, windowed):
    bpy.ops.wm.save_as_mainfile(filepath=str(city_capture.parent / "lighting.blend"))
    settings = set_small_capture()
    settings.source, settings.capture = "CAPTURE", "//capture"
    studio.hdri_world(studio.CITY)
    true = studio.diffuse_ball()

    fractions = []
    assert bpy.ops.panoless.reconstruct_environment() == {"FINISHED"}
    assert bpy.context.scene.world.name == "True"
    studio.wait_for(lambda: not windowed.tick(), lambda: fractions.append(windowed.job.fraction))
    assert windowed.job.state == "done", windowed.job.error
    assert fractions == sorted(fractions) and len(set(fractions)) > 2 and windowed.job.previews
    assert bpy.context.scene.world.name != "True"
    error = studio.relative_error(studio.diffuse_ball(), true)
    print(f"the diffuse ball is off by {error:.2%}")
    assert error < 0.03


def test_cancelling_the_trainer_leaves_nothing(city_capture, windowed, home):
    bpy.ops.panoless.reconstruct_environment(capture=str(city_capture))
    studio.wait_for(lambda: windowed.job.fraction > 0 or not windowed.busy(), windowed.tick)
    bpy.ops.panoless.cancel()
    studio.wait_for(lambda: not windowed.tick())
    assert windowed.job.state == "cancelled" and not psutil.Process().children()
    assert not bpy.data.worlds and not list((home / "PanoLess").iterdir())


def test_a_failure_shows_the_trainers_cause_and_the_log(tmp_path):
    settings = bpy.context.scene.panoless
    settings.material, settings.map_height = "CUSTOM", "2048"  # the trainer must accept these options, too
    (tmp_path / "transforms.json").write_text("{")
    with pytest.raises(RuntimeError, match=r"transforms.json is not valid JSON.* Log: ") as failure:
        bpy.ops.panoless.reconstruct_environment(capture=str(tmp_path))
    assert str(running.job.log) in str(failure.value) and "not valid JSON" in running.job.log.read_text()
    assert not bpy.data.worlds


def test_one_photo_of_a_ball_lights_the_scene_as_its_world_did(tmp_path):
    studio.hdri_world(studio.CITY)
    original = studio.diffuse_ball()
    scene, ball = bpy.context.scene, studio.ball()
    bpy.ops.object.camera_add(location=(6, 0, 0), rotation=(np.pi / 2, 0, np.pi / 2))
    scene.camera, scene.render.engine, scene.cycles.samples = bpy.context.active_object, "CYCLES", 32
    scene.camera.data.lens, scene.cycles.use_denoising, scene.render.film_transparent = 35, False, False
    scene.render.resolution_x, scene.render.resolution_y, scene.render.resolution_percentage = 640, 480, 100
    scene.render.image_settings.file_format, scene.render.filepath = "OPEN_EXR", str(tmp_path / "ball.exr")
    bpy.ops.render.render(write_still=True)
    bpy.data.objects.remove(ball)

    scene.panoless.source, scene.panoless.capture = "CAPTURE", str(tmp_path / "ball.exr")
    scene.panoless.material, scene.panoless.output = "mirror", str(tmp_path / "runs")
    assert bpy.ops.panoless.reconstruct_environment() == {"FINISHED"}
    assert json.loads((Path(scene.world.panoless.result) / "report.json").read_text())["ball"]["positions"] == 1
    assert studio.relative_error(studio.diffuse_ball(), original) < 0.1
