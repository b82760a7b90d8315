"""Datasets with a table, a photographer and a phone, against closed forms for a mirror ball."""

import json
import subprocess

import bpy
import numpy as np
import pytest
import studio
from mathutils import Quaternion, Vector
from PIL import Image
from test_generator import CENTRE, RADIUS, make, saved, views

ROWS = 96
DIRECTIONS = studio.texel_directions(ROWS)
ON_TABLE = CENTRE + RADIUS * DIRECTIONS / np.abs(DIRECTIONS[..., 2:])  # where each downward direction meets its plane
IS_TABLE = (DIRECTIONS[..., 2] < 0) & (np.abs(ON_TABLE - CENTRE).max(-1) < 5 * RADIUS)
SUN = np.array([0, -0.6, 0.8])
WALK = {"object": "Ball", "path": "walk", "elevation": 30, "span": (30, 5), "test_views": 0}


def truth(dataset, name):
    path = dataset / "truth" / name
    return json.loads(path.read_text()) if path.suffix == ".json" else studio.read_exr(path)


def picture(path):
    return np.array(Image.open(path))


def linear(codes):
    return np.where(codes < 10.3, codes / 255 / 12.92, ((codes / 255 + 0.055) / 1.055) ** 2.4)


def miss(origins, rays):
    """How far lines pass from the ball's centre, in its radii."""
    return np.linalg.norm(np.cross(CENTRE - origins, rays), axis=-1) / np.linalg.norm(rays, axis=-1) / RADIUS


@pytest.fixture(scope="module")
def on_set(tmp_path_factory):
    """Under a sun of irradiance pi and a sky without red, through an ideal camera."""
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    bpy.context.scene.world = studio.with_nodes(bpy.data.worlds.new("Sky"))
    bpy.context.scene.world.node_tree.nodes["Background"].inputs["Color"].default_value = (0, 0.3, 0.8, 1)
    bpy.ops.object.light_add(type="SUN", rotation=Vector(SUN).to_track_quat("Z").to_euler())
    bpy.context.active_object.data.energy = np.pi
    studio.ball(location=CENTRE, radius=RADIUS)
    bpy.ops.object.mode_set(mode="EDIT")
    folder = tmp_path_factory.mktemp("on set")
    settings = {"table": 10, "props": 2, "photographer": True, "clip": True, "distance": 2, "fov": 50}
    return make(saved(folder), folder / "out", size=96, samples=4, map_height=ROWS, **WALK | settings)


def test_the_distance_map_holds_the_listed_table_and_props(on_set):
    layout, distance = truth(on_set, "layout.json"), truth(on_set, "distance.exr")
    assert layout["ground"]["point"] == pytest.approx(CENTRE - [0, 0, RADIUS], abs=1e-5)
    assert (layout["ground"]["normal"], layout["ground"]["side"]) == ([0, 0, 1], pytest.approx(10 * RADIUS, 1e-4))
    to_table = np.where(IS_TABLE, np.linalg.norm(ON_TABLE - CENTRE, axis=-1), 0)
    is_prop = np.abs(distance - to_table) > 1e-3
    points = np.append(CENTRE + distance[is_prop, None] * DIRECTIONS[is_prop], np.ones((is_prop.sum(), 1)), 1)
    box, can = (np.abs(points @ np.linalg.inv(prop["to_world"]).T) for prop in layout["props"])
    on_box = np.abs(box[:, :3].max(1) - 1) < 0.01
    on_can = np.abs(np.maximum(np.hypot(*can.T[:2]), can[:, 2]) - 1) < 0.01
    assert (on_box | on_can).all() and min(on_box.sum(), on_can.sum()) > 10


def test_the_true_map_keeps_the_balls_shadow_and_has_no_ball(on_set):
    light = truth(on_set, "environment.exr")[..., 0]
    near = IS_TABLE & (np.linalg.norm(ON_TABLE - CENTRE, axis=-1) < 2.1 * RADIUS)
    for prop in truth(on_set, "layout.json")["props"]:  # leave their shadows out
        to_world = np.array(prop["to_world"])
        near &= np.linalg.norm(np.cross(to_world[:3, 3] - ON_TABLE, SUN), axis=-1) > np.linalg.norm(to_world[:3, :3])
    lit, shaded = light[near & (miss(ON_TABLE, SUN) > 1.15)], light[near & (miss(ON_TABLE, SUN) < 0.85)]
    assert shaded.max() < 0.02 and shaded.size > 1000
    albedo = lit / SUN[2]
    assert 0.09 < albedo.min() < albedo.max() < 0.58 and albedo.std() > 0.03


def test_frames_show_the_table_that_the_map_holds_and_the_mask_marks_it_as_seen(on_set):
    environment, seen = truth(on_set, "environment.exr"), truth(on_set, "visibility.exr")[..., 0]
    for stem, position, rays in views(on_set):
        points = position + rays * (CENTRE[2] - RADIUS - position[2]) / rays[..., 2:] - CENTRE
        clear = (miss(position, rays) > 1.1) & (np.linalg.norm(points, axis=-1) < 2.1 * RADIUS) & (rays[..., 2] < 0)
        x, y, z = points[clear].T / np.linalg.norm(points[clear], axis=-1)
        texels = (np.arccos(z) / np.pi * ROWS).astype(int), ((1 - np.arctan2(y, x) / np.pi) * ROWS).astype(int)
        shown, mapped = linear(picture(f"{stem}.png"))[clear, 1], environment[texels][:, 1]
        assert np.corrcoef(shown, mapped)[0, 1] > 0.95 and shown.mean() == pytest.approx(mapped.mean(), rel=0.01)
        assert seen[texels].mean() > 0.9 and clear.sum() > 500
        mask = picture(on_set / "masks" / f"{stem.name}.png")
        assert (mask[miss(position, rays) < 0.95] == 255).all() and not mask[miss(position, rays) > 1.05].any()
    assert not seen[-8:].any()  # the table under the ball


def test_the_photographer_follows_the_camera_in_the_filmed_frames_alone(on_set):
    for stem, position, rays in views(on_set):
        ideal = studio.read_exr(on_set / "train" / f"{stem.name}.exr")[..., :3].clip(0, 1)
        differs = np.abs(linear(picture(f"{stem}.png")) - ideal).max(-1) > 0.08
        offsets = miss(position, rays)
        assert differs[offsets < 0.3].mean() > 0.1 and differs[(offsets > 0.6) & (offsets < 0.9)].mean() < 0.04


def test_the_clip_holds_the_frames_light(on_set, tmp_path):
    words = ["frames", on_set / "clip.mp4", "-o", tmp_path / "out", "--numbers", "0", "1"]
    subprocess.run([studio.TRAINER_PYTHON, "-m", "panoless", *words], check=True, cwd=tmp_path)
    assert b"avc1" in (on_set / "clip.mp4").read_bytes()
    for stem, _, _ in views(on_set):
        error = picture(tmp_path / "out" / f"{stem.name}.png") - picture(f"{stem}.png").astype(float)
        assert abs(error.mean()) < 2 and np.abs(error).mean() < 5


def turned(rays, turn):
    return rays @ np.array(Quaternion(Vector(turn)).to_matrix()).T


def test_the_stored_faults_explain_a_phones_frames_and_masks(tmp_path):
    studio.coded_world()
    studio.ball(location=CENTRE, radius=RADIUS)
    faults = {"phone": True, "shoulder": 2.5, "rolling_shutter": 3, "motion_blur": 2, "flicker": 0.3, "noise": 0.2}
    settings = {"size": 64, "samples": 16, "train_views": 3, "distance": 10, "fov": 12, "seed": 1}
    dataset = make(saved(tmp_path), tmp_path / "out", **WALK | faults | settings)
    phone = truth(dataset, "phone.json")
    assert np.array(phone["response"])[[0, 118, 255]] == pytest.approx([0, 0.18, 2**2.5], rel=0.01)
    assert np.log(phone["response"][64] / 0.18) * 1.15 == pytest.approx(np.log(linear(64) / 0.18), rel=1e-3)
    corner = np.square((np.indices((64, 64)) + 0.5) / 32 - 1).sum(0)[..., None] / 2
    poses = json.loads((dataset / "transforms_train.json").read_text())["frames"]
    changes = []
    for (stem, position, rays), frame, pose in zip(views(dataset), phone["frames"], poses, strict=True):
        readout, blur = (
            np.array(pose["transform_matrix"])[:3, :3] @ frame[f"{key}_turn"] for key in ("readout", "blur")
        )
        rows = (np.arange(64) + 0.5) / 64 - 0.5
        moments = np.linspace(-0.47, 0.47, 16)
        moved = np.array([[turned(rays[i], rows[i] * readout + t * blur) for i in range(64)] for t in moments])
        coverage = (miss(position, moved) < 1).mean(0)
        assert studio.relative_error(picture(dataset / "masks" / f"{stem.name}.png") / 255, coverage) < 0.04
        changes.append(studio.relative_error(miss(position, rays) < 1, coverage))

        sky = studio.code(rays / np.linalg.norm(rays, axis=-1, keepdims=True))
        expected = sky * (1 - 0.25 * corner) * 2 ** frame["stops"]
        error = (np.take(phone["response"], picture(f"{stem}.png")) - expected)[miss(position, moved).min(0) > 1.1]
        deviation = np.sqrt(0.18 * expected[miss(position, moved).min(0) > 1.1])
        assert abs(error.mean()) < 0.01 and (error / deviation).std() == pytest.approx(0.2, rel=0.06)
    assert np.median(changes) > 0.2 and np.ptp([frame["stops"] for frame in phone["frames"]]) > 0.1


def test_a_run_that_is_interrupted_while_filming_resumes_to_the_same_frames(tmp_path):
    def interrupt(event):
        if event.text == "Filming" and event.fraction > 0.5:
            raise KeyboardInterrupt

    studio.coded_world()
    studio.ball()
    scene, settings = saved(tmp_path), WALK | {"table": 6, "photographer": True, "phone": True}
    with pytest.raises(KeyboardInterrupt):
        make(scene, tmp_path / "resumed", interrupt, **settings)
    resumed, whole = (make(scene, tmp_path / name, **settings) for name in ("resumed", "whole"))
    assert np.array_equal(picture(resumed / "images/frame_000001.png"), picture(whole / "images/frame_000001.png"))
