"""Scene files, camera paths and meshes: everything that comes before a render."""

import argparse
from collections import Counter
from itertools import product

import numpy as np
import pytest
from bl_ext.user_default.panoless.benchmark_gen import arguments
from bl_ext.user_default.panoless.benchmark_gen.arcs import Ball, jittered, plan_views
from bl_ext.user_default.panoless.benchmark_gen.lathe import lathe
from bl_ext.user_default.panoless.benchmark_gen.layout import plan_layout
from bl_ext.user_default.panoless.benchmark_gen.recipe import PATHS, Recipe, load_recipe
from bl_ext.user_default.panoless.formats.errors import PanoLessError

UNIT_BALL = Ball(np.zeros(3), 1.0)


@pytest.mark.parametrize(("scene", "span"), [("vase", (71, 71)), ("cola", (55, 55)), ("mirror", (32, 39))])
def test_scenes_have_the_papers_cameras(scene, span):
    views = plan_views(load_recipe(scene), UNIT_BALL)
    assert (len(views["train"]), len(views["test"])) == (100, 200)
    first = views["train"][0]
    assert (first.width, first.height) == (800, 800)
    assert np.degrees(2 * np.arctan(400 / first.focal[0])) == pytest.approx(39.6)
    x, y, z = np.array([camera.position for camera in views["train"] + views["test"]]).T
    assert np.ptp(x) < 1e-9 and np.abs(y * z).max() < 1e-9
    assert np.degrees(np.arctan([np.abs(y).max(), np.abs(z).max()] / x[0])) == pytest.approx(span)
    along_the_arm = np.sort(y[np.abs(y) > 1e-9])
    assert [camera.position[1] for camera in views["train"][:50]] == pytest.approx(along_the_arm[::3])


@pytest.mark.parametrize("seed", range(25))
def test_any_path_stays_on_one_side_and_frames_the_reflector(seed):
    rng = np.random.default_rng(seed)
    ball = Ball(rng.normal(0, 50, 3), 10 ** rng.uniform(-2, 2))
    recipe = Recipe(
        path=PATHS[seed % len(PATHS)],
        span=tuple(rng.uniform(5, 85, 2).tolist()),
        azimuth=rng.uniform(-180, 180),
        elevation=rng.uniform(-90, 90),
        distance=ball.radius * rng.uniform(1.5, 40) if seed % 3 else None,
        train_views=int(rng.integers(1, 40)),
        test_views=int(rng.integers(0, 40)),
        seed=seed,
    )
    views = plan_views(recipe, ball)
    assert (len(views["train"]), len(views["test"])) == (recipe.train_views, recipe.test_views)
    azimuth, elevation = np.radians([recipe.azimuth, recipe.elevation])
    side = np.array([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)])
    outward = rng.normal(size=(500, 3))
    surface = ball.centre + ball.radius * outward / np.linalg.norm(outward, axis=1, keepdims=True)
    cameras = views["train"] + views["test"]
    assert len({tuple(camera.position.round(9)) for camera in cameras}) == len(cameras)
    for camera in cameras:
        rotation = camera.to_world[:3, :3]
        assert rotation @ rotation.T == pytest.approx(np.eye(3)) and np.linalg.det(rotation) > 0
        assert (camera.position - ball.centre) @ side > 0
        pixels, depth = camera.project(surface)
        assert depth.min() > 0 and pixels.min() > 0 and pixels.max() < recipe.size


def test_a_walk_keeps_its_height_and_its_camera_level():
    cameras = plan_views(Recipe(path="walk", span=(80, 5), elevation=30, azimuth=40), UNIT_BALL)["train"]
    x, y, z = np.transpose([camera.position for camera in cameras])
    assert np.degrees(np.arctan2(y, x))[[0, -1]] == pytest.approx([-40, 120], abs=1.5)
    assert np.abs(np.degrees(np.arctan2(z, np.hypot(x, y))) - 30).max() == pytest.approx(5, abs=0.1)
    assert 1 < max(np.degrees(abs(camera.axes[2, 0])) for camera in cameras) < 4


@pytest.mark.parametrize("seed", range(4))
def test_props_stand_on_the_table_and_hide_no_part_of_the_reflector(seed):
    recipe = load_recipe("table", seed=seed, props=8, elevation=0, span=(70, 2), train_views=20)
    props = plan_layout(recipe, UNIT_BALL, -1.0).props
    corners = np.array(list(product((-1, 1), repeat=3)))
    lattice = np.array(list(product(np.linspace(-1, 1, 5), repeat=3)))
    for prop in props:
        world = prop.centre + corners @ prop.axes.T
        assert world[:, 2].min() == pytest.approx(-1) and np.abs(world[:, :2]).max() < 5
        for camera in plan_views(recipe, UNIT_BALL)["train"]:
            offsets = prop.centre + lattice @ prop.axes.T - camera.position
            reach = np.linalg.norm(camera.position)
            along = offsets @ -camera.position / reach
            is_in_cone = along > np.linalg.norm(offsets, axis=1) * np.sqrt(1 - 1 / reach**2)
            assert not (is_in_cone & (along < reach)).any()
    assert len(props) == 8


def test_jitter_turns_cameras_in_place_by_the_stated_angle():
    cameras = plan_views(Recipe(train_views=2000), UNIT_BALL)["train"]
    pairs = list(zip(cameras, jittered(cameras, 0.5, seed=3), strict=True))
    angles = [np.arccos((np.trace(a.axes.T @ b.axes) - 1) / 2) for a, b in pairs]
    assert np.degrees(np.sqrt(np.mean(np.square(angles)))) == pytest.approx(0.5, rel=0.03)
    assert all(np.array_equal(a.position, b.position) for a, b in pairs)


@pytest.mark.parametrize(("axis", "order"), [("X", 1), ("Y", -1), ("Z", 1)])
def test_a_turned_half_circle_is_a_closed_outward_spheroid(axis, order):
    angles = np.linspace(0, np.pi, 60)[::order]
    vertices, triangles = lathe(np.column_stack([np.sin(angles), -2 * np.cos(angles)]), axis)
    assert np.linalg.det(vertices[triangles]).sum() / 6 == pytest.approx(8 / 3 * np.pi, rel=0.005)
    assert np.ptp(vertices, axis=0).argmax() == "XYZ".index(axis)
    edges = Counter(map(tuple, triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).tolist()))
    assert all(count == 1 and edges[b, a] == 1 for (a, b), count in edges.items())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("size = ", "Cannot read"),
        ("sise = 4", "unknown key 'sise'"),
        ("size = 100000", "size must be a whole number from 16 to 4096"),
        ("size = 20.5", "whole number"),
        ("span = [1, 2, 3]", "1 or 2 numbers"),
        ("span = []", "1 or 2 numbers"),
        ("span = 90", "from 0 to 85"),
        ("roughness = nan", "roughness must be"),
        ("path = 'orbit'", "one of plus"),
        ("hdri = 3", "hdri must be text"),
        ("profile = 3", "radius, height"),
        ("profile = [[1, 0], [1, 1], [0, 2]]", "radius 0"),
        ("phone = 1", "phone must be true or false"),
        ("vignetting = 1", "from 0 to 0.9"),
        ("file = 'a.obj'\ntable = 1", "2 or more"),
        ("file = 'a.obj'\nprops = 2", "need a table"),
        ("file = 'a.obj'\nclip = true\nsize = 33", "even size"),
        ("size = 64", "either a profile or a file"),
        ("file = 'gone.obj'", "gone.obj does not exist"),
        ("file = 'scene.toml'", "not a scene"),
    ],
)
def test_a_bad_scene_file_is_refused_in_one_line(tmp_path, text, cause):
    (tmp_path / "scene.toml").write_text(text)
    with pytest.raises(PanoLessError, match=cause) as refusal:
        load_recipe(str(tmp_path / "scene.toml"))
    assert "\n" not in str(refusal.value)


def test_settings_survive_the_command_line():
    settings = {"object": "--odd name é", "span": (10.0, 20.5), "azimuth": -90.0, "distance": 1e-05, "size": 64}
    settings |= {"phone": True, "clip": False}
    parser = argparse.ArgumentParser()
    arguments.add_settings(parser)
    parsed = parser.parse_args(arguments.as_arguments(settings))
    assert Recipe(**{name: getattr(parsed, name) for name in settings}) == Recipe(**settings)
