"""Footage as a source: what the add-on asks of the trainer, and a tracked camera against Blender's own projection."""

import json
from pathlib import Path

import bpy
import numpy as np
import pytest
import studio
from bl_ext.user_default.panoless.formats.transforms import read_transforms
from bl_ext.user_default.panoless.panoless_addon import box, running, tasks
from bpy_extras.object_utils import world_to_camera_view
from mathutils import Vector
from PIL import Image

POINT = Vector((0.5, -0.4, 0.3))


def planned():
    """The words of each command that Reconstruct Environment would run, from the command's name on."""
    task = running.Task()
    with task.cleanup:
        tasks.plan_reconstruction(task, bpy.context, "")
    return [list(map(str, step.command[3:])) for step in task.steps]


def listed_frames():
    return read_transforms(Path(planned()[-1][1]) / "transforms.json")


@pytest.fixture
def scene(tmp_path):
    """A camera that moves and zooms over frames 1 to 20, and portrait plates numbered 1001 to 1012."""
    scene = bpy.context.scene
    scene.camera = bpy.data.objects.new("Shot", bpy.data.cameras.new("Shot"))
    scene.collection.objects.link(scene.camera)
    for frame, x, lens in ((1, -2, 35), (20, 2, 50)):
        scene.camera.location, scene.camera.data.lens = (x, -6, 1), lens
        scene.camera.rotation_euler = (-scene.camera.location).to_track_quat("-Z", "Y").to_euler()
        for name in ("location", "rotation_euler"):
            scene.camera.keyframe_insert(name, frame=frame)
        scene.camera.data.keyframe_insert("lens", frame=frame)
    for number in range(1001, 1013):
        Image.new("RGB", (48, 64), (20 * (number - 1000), 0, 0)).save(tmp_path / f"shot2.{number}.png")
    scene.render.resolution_x, scene.render.resolution_y, scene.frame_end = 48, 64, 20
    scene.panoless.source, scene.panoless.output = "TRACKED", str(tmp_path / "runs")
    scene.active_clip = bpy.data.movieclips.load(str(tmp_path / "shot2.1001.png"))
    return scene


@pytest.mark.parametrize("fit", ["AUTO", "HORIZONTAL", "VERTICAL"])
def test_an_animated_camera_projects_as_in_blender(scene, fit):
    lens, clip = scene.camera.data, scene.active_clip
    lens.sensor_fit, lens.shift_x, lens.shift_y, scene.render.pixel_aspect_x = fit, 0.1, -0.05, 1.2
    clip.frame_start, clip.frame_offset, scene.camera.scale = 5, 2, (2, 2, 2)
    scene.frame_set(7)
    frames = listed_frames()
    assert scene.frame_current == 7
    assert [Path(frame.file_path).name for frame in frames] == [f"shot2.{n}.png" for n in range(1001, 1013)]
    for number, frame in enumerate(frames, 3):
        scene.frame_set(number)
        x, y, _ = world_to_camera_view(scene, scene.camera, POINT)
        assert frame.camera().project(np.array(POINT))[0] == pytest.approx([48 * x, 64 * (1 - y)], abs=1e-3)


def test_a_background_sequence_is_followed_with_its_offset_and_colour_space(scene, tmp_path):
    background = scene.camera.data.background_images.new()
    background.image = bpy.data.images.load(str(tmp_path / "shot2.1001.png"))
    background.image.source, background.image.colorspace_settings.name = "SEQUENCE", "ACEScg"
    user, scene.panoless.train_views = background.image_user, 6
    user.frame_start, user.frame_offset, user.frame_duration = 1, 1000, 11
    assert [Path(frame.file_path).stem[-4:] for frame in listed_frames()] == list(map(str, range(1001, 1012, 2)))
    assert "--colour-space=ACEScg" in planned()[-1]


def test_a_camera_that_cannot_serve_is_refused_with_the_cause(scene):
    scene.camera.animation_data_clear()
    with pytest.raises(RuntimeError, match="'Shot' never moves"):
        bpy.ops.panoless.reconstruct_environment()
    scene.camera.constraints.new("CAMERA_SOLVER")
    with pytest.raises(RuntimeError, match="both a plate and a solved"):
        bpy.ops.panoless.reconstruct_environment()
    scene.active_clip = None
    with pytest.raises(RuntimeError, match="Choose the movie clip"):
        bpy.ops.panoless.reconstruct_environment()
    assert not list(Path(scene.panoless.output).iterdir())


def blenders_distortion(lens, x, y):
    """Of an ideal point, with y upward, as the tracker's documentation gives each model."""
    square = x * x + y * y
    if lens.distortion_model == "POLYNOMIAL":
        return np.array([x, y]) * (1 + lens.k1 * square + lens.k2 * square**2)
    if lens.distortion_model == "DIVISION":
        return np.array([x, y]) / (1 + lens.division_k1 * square)
    if lens.distortion_model == "NUKE":
        k = lens.nuke_k1 * square * (lens.focal_length_pixels / 32) ** 2
        return np.array([x, y]) * 2 / (1 + np.sqrt(1 - 4 * k))
    sideways = lens.brown_p1 * np.array([square + 2 * x * x, 2 * x * y])
    sideways += lens.brown_p2 * np.array([2 * x * y, square + 2 * y * y])
    return np.array([x, y]) * (1 + lens.brown_k1 * square + lens.brown_k4 * square**4) + sideways


def opencvs_distortion(terms, x, y):
    (k1, k2, p1, p2, k3, k4, k5, k6), square = [*terms, 0, 0, 0][:8], x * x + y * y
    radial = np.polyval([k3, k2, k1, 1], square) / np.polyval([k6, k5, k4, 1], square)
    sideways = [2 * p1 * x * y + p2 * (square + 2 * x * x), p1 * (square + 2 * y * y) + 2 * p2 * x * y]
    return np.array([x, y]) * radial + sideways


@pytest.mark.parametrize("model", ["POLYNOMIAL", "DIVISION", "NUKE", "BROWN"])
def test_each_model_of_distortion_is_converted(scene, model):
    lens = scene.active_clip.tracking.camera
    lens.distortion_model, lens.focal_length_pixels = model, 60
    lens.k1, lens.k2, lens.division_k1, lens.nuke_k1 = -0.1, 0.05, 0.1, 0.03
    lens.brown_k1, lens.brown_k4, lens.brown_p1, lens.brown_p2 = -0.1, 0.05, 0.01, -0.02
    found = opencvs_distortion(listed_frames()[0].distortion, 0.3, -0.45)
    assert found * [1, -1] == pytest.approx(blenders_distortion(lens, 0.3, 0.45), abs=1e-4)


def test_a_solved_camera_sees_the_tracks_where_their_markers_are(scene):
    clip, points = scene.active_clip, np.random.default_rng(0).uniform(-1, 1, (14, 3))
    scene.camera.data.animation_data_clear()
    scene.camera.data.lens, scene.camera.data.shift_x, scene.camera.data.shift_y = 45, 0.05, 0.1  # 80 pixels
    tracks = [clip.tracking.tracks.new() for _ in points]
    for frame in range(1, 11):
        scene.frame_set(2 * frame)
        for track, point in zip(tracks, points, strict=True):
            track.markers.insert_frame(frame, co=world_to_camera_view(scene, scene.camera, Vector(point))[:2])
    lens, tracked = clip.tracking.camera, clip.tracking.objects[0]
    lens.focal_length_pixels, lens.principal_point_pixels = 80, (24 - 0.05 * 64, 32 - 0.1 * 64)
    tracked.keyframe_a, tracked.keyframe_b, clip.frame_start = 1, 10, 4
    area = bpy.context.window_manager.windows[0].screen.areas[0]
    area.type = "CLIP_EDITOR"
    area.spaces.active.clip = clip
    with bpy.context.temp_override(window=bpy.context.window_manager.windows[0], area=area):
        bpy.ops.clip.solve_camera()
    scene.camera.animation_data_clear()
    scene.camera.matrix_basis.identity()
    scene.camera.constraints.new("CAMERA_SOLVER")
    scene.camera.data.lens = 200  # which the constraint leaves alone, and the plates know nothing of

    frames = listed_frames()
    assert [Path(frame.file_path).stem[-4:] for frame in frames] == list(map(str, range(1001, 1011)))
    for number, frame in enumerate(frames, 1):
        markers = np.array([track.markers.find_frame(number).co for track in tracks])
        found = frame.camera().project(np.array([track.bundle for track in tracks]))[0]
        assert found == pytest.approx(markers * [48, -64] + [0, 64], abs=0.01)


def test_a_movies_plates_are_the_frames_that_blender_shows(scene, tmp_path, windowed):
    editor = scene.sequence_editor_create()
    strip = editor.strips.new_image("Plates", str(tmp_path / "shot2.1001.png"), 1, 1)
    for number in range(1002, 1013):
        strip.elements.append(f"shot2.{number}.png")
    formats, scene.view_settings.view_transform = scene.render.image_settings, "Standard"
    if hasattr(formats, "media_type"):
        formats.media_type = "VIDEO"
    formats.file_format, scene.render.ffmpeg.format, scene.render.ffmpeg.codec = "FFMPEG", "MPEG4", "H264"
    scene.render.filepath, scene.render.resolution_percentage, scene.frame_end = str(tmp_path / "shot.mp4"), 100, 12
    bpy.ops.render.render(animation=True)
    scene.panoless.clip = bpy.data.movieclips.load(str(tmp_path / "shot.mp4"))
    scene.panoless.clip.frame_offset, scene.panoless.colour_space = 3, "sRGB"  # whatever the movie's tags say

    bpy.ops.panoless.reconstruct_environment()
    studio.wait_for(lambda: windowed.job.stage == "Starting the trainer" or not windowed.busy(), windowed.tick)
    capture = windowed.task.folder / "capture"
    listed = json.loads((capture / "transforms.json").read_text())["frames"]
    reds = [Image.open(capture / f"{entry['file_path']}.png").convert("RGB").getpixel((9, 9))[0] for entry in listed]
    assert reds == pytest.approx(range(80, 241, 20), abs=9.5)  # half of the step from one frame to the next


def test_footage_gets_its_options_and_one_work_folder_for_all_runs(tmp_path):
    settings = bpy.context.scene.panoless
    settings.source, settings.capture = "CAPTURE", str(tmp_path / "clip.mp4")
    settings.box, settings.use_box = box.between((0.9, 0.25), (0.5, 1.2)), True
    settings.up, settings.colour_space = "-Y", "Apple Log"
    (words,), (again,) = planned(), planned()
    assert "--up=-Y --box 0.5000 0.0000 0.9000 0.7500 --colour-space=Apple Log" in " ".join(words)
    assert words[words.index("--work") + 1] == again[again.index("--work") + 1]
    settings.capture = str(tmp_path / "other/clip.mp4")
    assert "--box" not in planned()[0] and words[words.index("--work") + 1] not in planned()[0]
    assert box.between((0.5, 0.5), (0.5, 0.9)) is None


def test_the_box_is_drawn_on_the_first_plate(scene, monkeypatch):
    shown, scene.frame_start = [], 3
    monkeypatch.setattr(box, "ask", lambda picture: shown.append(Image.open(picture).convert("RGB").getpixel((0, 0))))
    bpy.ops.panoless.draw_box()
    assert shown == [(60, 0, 0)]
