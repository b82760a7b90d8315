"""Whole reconstructions on a table, beside a post and through a phone, whose truth is a formula."""

from dataclasses import replace

import numpy as np
import pytest
from analytic import Scene, map_directions, normalised, read_exr, srgb
from on_set import FLOOR, OnSet
from panoless.formats.events import ignore
from panoless.formats.poses import read_poses
from panoless.trainer.capture.blur import weighted_by_blur
from panoless.trainer.capture.loading import load_capture
from panoless.trainer.capture.placement import place
from panoless.trainer.model import cubemap, surroundings
from panoless.trainer.model.hits import cast_past
from panoless.trainer.model.sensor import Rays
from panoless.trainer.reconstruction import reconstruct, reconstruct_listed
from panoless.trainer.settings import Settings
from plyfile import PlyData
from scipy.spatial.transform import Rotation
from test_reconstruction import degrees, drawn

STAGED = OnSet(post=True, photographer=True)
PHONE = OnSet(vignetting=1.0, shoulder=0.8, rolling=0.6)


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("staged")
    return reconstruct(STAGED.write(folder / "in"), folder / "out", Settings(steps=0)), folder / "out"


def test_the_map_is_the_view_from_the_object_without_the_photographer(staged):
    result = staged[0]
    trusted = result.visibility > 0.5
    assert STAGED.psnr(result.environment, trusted) > 36 and result.report["coverage"] > 0.6
    assert result.report["surroundings"]["photographer"]


def test_an_ideal_camera_comes_out_ideal(staged):
    residuals = staged[0].report["residuals"]
    assert [residuals[name] for name in ("vignetting", "response_shoulder", "rolling_shutter")] == [0, 0, 0]


def test_the_ground_is_stored_and_the_mesh_stands_on_it(staged):
    ground = staged[0].report["surroundings"]["ground"]
    assert degrees(np.array(ground["normal"]), np.array([0, 0, 1])) < 0.1
    assert ground["point"][2] == pytest.approx(FLOOR, abs=0.005)
    assert PlyData.read(staged[1] / "reflector.ply")["vertex"]["z"].min() == pytest.approx(FLOOR, abs=0.02)


def test_the_distance_map_has_the_table_the_post_and_the_sky(staged):
    found = read_exr(staged[1] / "distance.exr")[..., 0]
    table, post = STAGED.reach(np.zeros(3), map_directions(len(found))[0])
    true = np.minimum(table, post)
    for where, within in ((table < post, 0.01), (post < table, 0.1)):
        assert np.mean(np.abs(found / true - 1)[where] < within) > 0.8
    assert np.mean((found == 0) | (found > 50), where=np.isinf(true)) > 0.97


def test_a_new_view_reflects_the_table_where_it_is(staged, tmp_path):
    image, normals, colour, alpha, true_normals = drawn(
        replace(STAGED, photographer=False, angle=0.6), staged[1], tmp_path
    )
    assert degrees(normals, true_normals)[alpha == 1].mean() < 0.3
    assert np.median(np.abs(srgb(image[..., :3]) - srgb(colour))[alpha == 1]) < 0.006


def test_a_phones_faults_are_solved_and_a_tilted_world_is_levelled(tmp_path):
    listed = read_poses(PHONE.write(tmp_path / "in"))
    tilt = np.eye(4)
    tilt[:3, :3] = Rotation.from_euler("y", 4, degrees=True).as_matrix()
    listed = [replace(frame, to_world=tilt @ frame.to_world) for frame in listed]
    result = reconstruct_listed(tmp_path / "in", listed, tmp_path / "out", Settings(steps=0), ignore, None, False)
    residuals = result.report["residuals"]
    assert residuals["vignetting"] == pytest.approx(PHONE.vignetting, abs=0.15)
    assert residuals["response_shoulder"] == pytest.approx(PHONE.shoulder, abs=0.2)
    true_spin = np.radians(PHONE.rolling) / (2 * np.tan(PHONE.angle / 2)) / np.sqrt(3)
    assert residuals["rolling_shutter"] == pytest.approx(true_spin, rel=0.3)
    ups = [
        (camera.to_world[2, :3], true[2, :3]) for (_, camera), true in zip(result.cameras, PHONE.poses(), strict=True)
    ]
    assert np.mean([degrees(*pair) for pair in ups]) < 0.4


def test_shaken_frames_lose_weight_and_sharp_ones_keep_it(tmp_path):
    frames = load_capture(read_poses(OnSet(views=12, shaken=1.5).write(tmp_path))).frames
    weights = np.array([frame.weight for frame in weighted_by_blur(frames)])
    assert weights[1::3].max() < 0.3 and np.delete(weights, np.s_[1::3]).min() > 0.7


@pytest.mark.parametrize(("offset", "is_kept"), [((0.05, -0.04, 0.03), True), ((0.3, 0.0, 0.0), False)])
def test_the_worlds_origin_is_the_viewpoint_only_if_it_is_at_the_objects_centre(tmp_path, offset, is_kept):
    frames = load_capture(read_poses(Scene(views=8, size=64, offset=offset).write(tmp_path))).frames
    np.testing.assert_allclose(
        place(frames, keeps_origin=True)[0].centre, 0 if is_kept else offset, atol=0 if is_kept else 0.03
    )


def test_rays_end_on_the_layer_that_they_really_meet():
    directions = cubemap.node_directions(128).astype(float)
    table, post = STAGED.reach(np.zeros(3), directions)
    layout = np.where(post < table, 1 / post, surroundings.ON_GROUND * np.isfinite(table))
    around = surroundings.FAR._replace(ground=np.array([0, 0, 1 / FLOOR])).laid_out(layout)
    rng = np.random.default_rng(0)
    origins, rays = (
        np.float32(0.6 * normalised(rng.normal(size=(20_000, 3)))),
        np.float32(normalised(rng.normal(size=(20_000, 3)))),
    )
    hits = cast_past(Rays(origins, rays, rays, rays), around)
    reach = np.minimum(*STAGED.reach(origins, rays))
    true = normalised(origins + np.minimum(reach, 1e6)[:, None] * rays)
    is_hidden = np.minimum(*STAGED.reach(np.zeros(3), true)) < 0.95 * np.linalg.norm(
        origins + reach[:, None] * rays, axis=1
    )
    for layer in (surroundings.SHELL, surroundings.GROUND, surroundings.PROP):
        assert np.quantile(degrees(hits.direction, true)[hits.layer == layer], 0.9) < 0.3
    assert hits.escapes[is_hidden].mean() < 0.1 and hits.escapes[~is_hidden].mean() > 0.99


def test_dilation_crosses_the_cubes_seams():
    directions = cubemap.node_directions(64)
    for target in normalised(np.array([[1, 0.97, 0.2], [1, 0.96, -0.97], [0.1, -0.2, 1]])):
        angles = degrees(directions, target)
        grown = cubemap.dilated(np.float32(angles == angles.min()), np.radians(10)) > 0
        assert grown[angles < 5].all() and not grown[angles > 30].any()
