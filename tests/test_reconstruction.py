"""Whole reconstructions of a scene whose truth is a formula."""

import json
import shutil

import numpy as np
import pytest
from analytic import SHAPE, SUN, Scene, map_directions, normalised, pose, read_exr, srgb
from panoless.formats.errors import PanoLessError
from panoless.trainer.reconstruction import reconstruct
from panoless.trainer.render import render
from panoless.trainer.settings import Settings
from PIL import Image
from plyfile import PlyData


@pytest.fixture
def solve(tmp_path, device):
    def solve(scene, preset="draft", **settings):
        return reconstruct(scene.write(tmp_path / "in"), tmp_path / "out", Settings(preset, device, **settings))

    return solve


def degrees(first, second):
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(first, second), axis=-1), (first * second).sum(-1)))


def drawn(scene, result, folder):
    """A new view of a result, the truth for it, and where the object wholly covers it."""
    view = pose(20, 25, 3.1)
    frames = [{"file_path": "views/new.png", "transform_matrix": scene.in_world(view).tolist()}]
    cameras = folder / "new.json"
    cameras.write_text(json.dumps({"camera_angle_x": 0.6, "w": scene.size, "h": scene.size, "frames": frames}))
    render(result, cameras, folder / "views")
    colour, alpha, normals = scene.trace(view)
    return read_exr(folder / "views/new.exr"), read_exr(folder / "views/new_normal.exr"), colour, alpha, normals


def test_the_map_is_right_wherever_it_is_trusted(result):
    environment, visibility = read_exr(result / "environment.exr"), read_exr(result / "visibility.exr")[..., 0]
    directions, shares = map_directions(len(environment))
    assert environment.shape[0] >= 512 and environment.shape[1] == 2 * len(environment)
    assert Scene().psnr(environment, visibility > 0.5) > 50
    assert (visibility[directions[..., 0] > 0.3] > 0.5).all()  # towards the cameras
    assert (visibility[directions[..., 0] < -0.97] < 0.5).all()  # behind the object
    report = json.loads((result / "report.json").read_text())
    assert report["coverage"] == pytest.approx(shares[visibility > 0.5].sum(), abs=1e-3)
    assert not report["warnings"]


def test_a_new_view_matches_the_truth(result, tmp_path):
    image, normals, colour, alpha, true_normals = drawn(Scene(), result, tmp_path)
    assert degrees(normals, true_normals)[alpha == 1].mean() < 0.1
    assert np.abs(srgb(image[..., :3]) - srgb(colour))[alpha == 1].mean() < 0.003
    assert np.abs(image[..., 3] - alpha).mean() < 0.003
    assert not normals[alpha == 0].any() and not image[alpha == 0][:, :3].mean() > 1e-4


def test_a_result_without_inverse_depths_is_drawn_under_distant_light(result, tmp_path):
    stored = shutil.copytree(result, tmp_path / "stored")
    with np.load(result / "surface.npz") as saved:
        np.savez(stored / "surface.npz", **{name: saved[name] for name in ("coefficients", "origin", "cell")})
    image, _, colour, alpha, _ = drawn(Scene(), stored, tmp_path)
    assert np.abs(srgb(image[..., :3]) - srgb(colour))[alpha == 1].mean() < 0.003


def test_good_poses_stay_put(result, capture):
    found, listed = (json.loads(path.read_text()) for path in (result / "cameras.json", capture / "transforms.json"))
    assert found["camera_angle_x"] == pytest.approx(listed["camera_angle_x"], rel=1e-3)
    for ours, theirs in zip(found["frames"], listed["frames"], strict=True):
        assert ours["file_path"] == theirs["file_path"]
        np.testing.assert_allclose(ours["transform_matrix"], theirs["transform_matrix"], atol=1e-4)


def test_the_exports_show_the_same_object_and_world(result):
    import cv2

    mesh, splats = PlyData.read(result / "reflector.ply"), PlyData.read(result / "surfels.ply")["vertex"]
    for table in (mesh["vertex"], splats):
        points = np.stack([table[axis] for axis in "xyz"], 1)
        radii = np.linalg.norm(points @ np.linalg.inv(SHAPE).T, axis=1)
        assert np.abs(radii - 1)[points[:, 0] > 0].max() < 0.01
    corners = np.stack([mesh["vertex"][axis] for axis in "xyz"], 1)[np.stack(mesh["face"]["vertex_indices"])]
    assert np.linalg.det(corners).sum() / 6 == pytest.approx(4 / 3 * np.pi * np.linalg.det(SHAPE), rel=0.05)
    assert {"f_dc_2", "opacity", "scale_2", "rot_3"} <= set(splats.data.dtype.names)
    radiance = cv2.imread(str(result / "environment.hdr"), cv2.IMREAD_UNCHANGED)[..., ::-1]
    np.testing.assert_allclose(radiance, read_exr(result / "environment.exr"), rtol=0.03)
    cube = read_exr(result / "cubemap.exr")
    upper_left_of_plus_x = cube[len(cube) // 4, len(cube) // 4]
    np.testing.assert_allclose(upper_left_of_plus_x, Scene().world(normalised(np.array([1, 0.5, 0.5]))), rtol=0.03)


def test_shaky_poses_and_a_wrong_lens_are_corrected_far_from_the_origin(solve, tmp_path):
    scene = Scene(jitter=0.8, zoom=1.04, scale=100, offset=(3000, -500, 200))
    result = solve(scene, "standard", steps=0)
    assert scene.psnr(result.environment, result.visibility > 0.5) > 45
    for (_, camera), true in zip(result.cameras, scene.poses(), strict=True):
        assert degrees(camera.to_world[:3, :3].T, true[:3, :3].T).max() < 0.1
        assert camera.focal[0] == pytest.approx(64 / np.tan(0.3), rel=0.005)
    _, normals, _, alpha, true_normals = drawn(scene, tmp_path / "out", tmp_path)
    assert degrees(normals, true_normals)[alpha == 1].mean() < 0.4


def test_unlisted_distortion_is_solved_and_none_stays_none(tmp_path, device):
    scenes = [Scene(size=256, views=20, angle=1.0, distance=4.5, wander=14, k1=k1) for k1 in (-0.2, 0.0)]
    bent, straight = (
        reconstruct(scene.write(tmp_path / f"in{n}"), tmp_path / f"out{n}", Settings(device=device, steps=12))
        for n, scene in enumerate(scenes)
    )
    assert bent.report["residuals"]["distortion_k1"] == pytest.approx(-0.2, abs=0.03)
    assert json.loads((tmp_path / "out0/cameras.json").read_text())["k1"] == pytest.approx(-0.2, abs=0.03)
    assert "k1" not in json.loads((tmp_path / "out1/cameras.json").read_text())
    both = (bent.visibility > 0.5) & (straight.visibility > 0.5)
    assert bent.report["coverage"] > 0.95 * straight.report["coverage"] > 0.4
    assert scenes[0].psnr(bent.environment, both) > scenes[1].psnr(straight.environment, both) - 1


def test_a_fixed_focal_length_stays_as_it_is_listed(tmp_path):
    listing = Scene(views=12, zoom=1.04).write(tmp_path / "in") / "transforms.json"
    listing.write_text(json.dumps(json.loads(listing.read_text()) | {"fixed_focal_length": True}))
    result = reconstruct(listing, tmp_path / "out", Settings("draft"))
    assert result.report["residuals"]["focal_length_factor"] == pytest.approx(1, abs=1e-3)


def test_exposure_and_white_balance_may_wander(solve):
    scene = Scene(gains=((1, 1, 1), (0.6, 0.55, 0.5), (1.3, 1.4, 1.6)))
    result = solve(scene)
    assert scene.psnr(result.environment, result.visibility > 0.5) > 45


BRACKETS = tuple((gain,) * 3 for gain in (1, 1 / 16, 1, 1 / 256))


@pytest.mark.parametrize("scene", [Scene(sun=5000, hdr=True), Scene(sun=200, gains=BRACKETS, exif=True)])
def test_the_sun_keeps_its_energy_and_direction(solve, scene):
    result = solve(scene, "standard", steps=0)
    directions, shares = map_directions(len(result.environment))
    near = shares * (directions @ SUN > np.cos(0.2))
    found, true = result.environment.mean(-1) * near, scene.world(directions).mean(-1) * near
    assert found.sum() == pytest.approx(true.sum(), rel=0.06)
    assert degrees(np.tensordot(found, directions), SUN) < 0.2
    assert result.environment.min() >= 0 and not result.clipped.any()


def test_a_clipped_sun_is_marked(solve):
    result = solve(Scene(sun=200))
    closeness = map_directions(len(result.clipped))[0] @ SUN
    assert (result.clipped[closeness > np.cos(0.05)] > 0.5).all()
    assert (result.clipped[closeness < np.cos(0.2)] > 0.5).mean() < 0.005
    assert result.report["sun"] is None and "Some light is clipped" in result.report["warnings"][-1]


def test_print_is_learned_by_the_surfels_and_stays_out_of_the_map(solve, tmp_path):
    scene = Scene(ink=True)
    result = solve(scene, "standard")
    assert scene.psnr(result.environment, result.visibility > 0.5) > 42
    image, _, colour, alpha, _ = drawn(scene, tmp_path / "out", tmp_path)
    inked = (alpha == 1) & (colour[..., 0] > 10 * colour[..., 1])
    assert inked.sum() > 500 and np.median(np.abs(srgb(image[..., :3]) - srgb(colour))[inked]) < 0.03


def test_dark_paint_gives_a_map_of_the_right_brightness(solve):
    scene = Scene(paint=True)
    result = solve(scene)
    assert scene.psnr(result.environment, result.visibility > 0.5) > 35 and result.report["coverage"] > 0.5
    assert result.report["material"] == {"reflectance": [0.04] * 3, "source": "measured", "diffuse": True}


def test_near_walls_are_measured_and_the_map_is_the_view_from_the_object(solve, tmp_path):
    scene = Scene(room=4)
    result = solve(scene, "standard", steps=0)
    assert scene.psnr(result.environment, result.visibility > 0.5) > 42 and result.report["coverage"] > 0.6
    assert 4 < result.report["surroundings"]["distance"] < 6
    image, normals, colour, alpha, true_normals = drawn(scene, tmp_path / "out", tmp_path)
    assert degrees(normals, true_normals)[alpha == 1].mean() < 0.3
    assert np.abs(srgb(image[..., :3]) - srgb(colour))[alpha == 1].mean() < 0.005


def test_the_backdrop_fills_in_behind_the_object_and_tells_its_tint(solve):
    scene = Scene(backdrop="world", tint=(0.55, 0.6, 0.7))
    result = solve(scene)
    behind = map_directions(len(result.visibility))[0][..., 0] < -0.97
    assert (result.visibility[behind] > 0.5).mean() > 0.9 and scene.psnr(
        result.environment, result.visibility > 0.5
    ) > 40
    assert result.report["material"]["reflectance"] == pytest.approx(scene.tint, abs=0.03)
    assert result.report["material"]["source"] == "backdrop"


def test_a_backdrop_that_the_object_does_not_reflect_is_ignored(solve):
    scene = Scene(backdrop="painted")
    result = solve(scene)
    assert (
        not result.report["surroundings"]["backdrop"] and scene.psnr(result.environment, result.visibility > 0.5) > 42
    )


def test_a_photographer_who_moves_through_the_reflection_is_left_out(solve):
    scene = Scene(photographer=True)
    result = solve(scene)
    facing = map_directions(len(result.visibility))[0][..., 0] > 0.7
    trusted = result.visibility > 0.5  # not where half of the views show only the photographer
    assert scene.psnr(result.environment, facing & trusted) > 40 and trusted[facing].mean() > 0.7
    assert result.report["surroundings"]["photographer"]


def test_large_frames_are_thinned_and_keep_their_cameras(solve, monkeypatch):
    monkeypatch.setattr("panoless.trainer.capture.loading.LEAST_KEPT_PIXELS", 0)
    monkeypatch.setattr("panoless.trainer.reconstruction.KEPT_PIXELS", 24 * 4_000)
    scene = Scene(size=256)
    result = solve(scene)
    assert scene.psnr(result.environment, result.visibility > 0.5) > 45
    assert result.report["residuals"]["outline_pixels"] < 0.1
    for _, camera in result.cameras:
        assert (camera.width, *camera.centre, camera.focal[0]) == pytest.approx(
            (256, 128, 128, 128 / np.tan(0.3)), 1e-3
        )


def test_a_given_reflectance_scales_the_map(solve):
    result = solve(Scene(span=25), reflectance=(0.5, 0.8, 1.0))
    directions = map_directions(len(result.environment))[0]
    ratios = (Scene().world(directions) / result.environment)[directions[..., 0] > 0.9]
    np.testing.assert_allclose(np.median(ratios, 0), [0.5, 0.8, 1], rtol=0.03)
    assert result.report["material"]["source"] == "given"


@pytest.mark.parametrize("kind", [{}, {"border": 0.1}, {"curvature": 0.3}])
def test_a_tilted_rectangular_mirror_is_found_plain_framed_or_curved(solve, tmp_path, kind):
    scene = Scene(flat=True, span=35, size=160, **kind)
    result = solve(scene)
    assert scene.psnr(result.environment, result.visibility > 0.5) > 38
    assert 0.03 < result.report["coverage"] < (0.3 if scene.curvature else 0.2)
    _, normals, _, alpha, true_normals = drawn(scene, tmp_path / "out", tmp_path)
    assert np.median(degrees(normals, true_normals)[alpha == 1]) < 0.2


@pytest.mark.parametrize(("curvature", "span"), [(1.1, 40), (0.9, 30), (-0.45, 40), (-0.45, 30)])
def test_a_round_mirror_is_found_whether_deeply_domed_or_hollow(solve, tmp_path, curvature, span):
    scene = Scene(flat=True, disc=True, curvature=curvature, span=span, size=160)
    result = solve(scene)
    assert scene.psnr(result.environment, result.visibility > 0.5) > 42
    _, normals, _, alpha, true_normals = drawn(scene, tmp_path / "out", tmp_path)
    assert np.quantile(degrees(normals, true_normals)[alpha == 1], 0.8) < 0.3


MATTE_BOWL = Scene(matte=True, flat=True, disc=True, curvature=-0.4, span=35)


@pytest.mark.parametrize(
    ("scene", "cause"),
    [(Scene(matte=True, backdrop="world"), "matte"), (MATTE_BOWL, "matte"), (Scene(shuffled=True), "pose")],
)
def test_a_failure_is_named_and_nothing_is_trusted(solve, scene, cause):
    result = solve(scene)
    assert result.visibility.max() <= 0.5
    assert cause in result.report["warnings"][0]


def with_masks(folder, mask, **kind):
    """A capture whose frames show their backdrop, and all have this mask."""
    capture = Scene(views=12, backdrop="world", **kind).write(folder)
    for path in (capture / "masks").iterdir():
        Image.fromarray(np.uint8(255) * mask).save(path)
    return capture


def shows_outlines(message):
    red, green, blue = np.array(Image.open(message.partition("drawn in ")[2])).T
    return ((red > 200) & (green < 80) & (blue > 200)).sum() > 1000


DOWN, ACROSS = np.indices((128, 128)) - 63.5


@pytest.mark.parametrize("matte", [False, True])
def test_masks_that_follow_no_edge_are_blamed_and_shown(tmp_path, matte):
    capture = with_masks(tmp_path / "in", np.hypot(DOWN, ACROSS) < 30, matte=matte, shuffled=not matte)
    warning = reconstruct(capture, tmp_path / "out", Settings("draft")).report["warnings"][0]
    assert warning.startswith("The masks are probably wrong") and "matte" not in warning.partition("drawn in")[0]
    assert shows_outlines(warning)


@pytest.mark.parametrize(
    "mask",
    [
        np.abs(DOWN) < 1,
        (np.abs(DOWN * ACROSS) < 30) & (np.hypot(DOWN, ACROSS) < 40),
        (DOWN % 12 < 2) & (ACROSS % 12 < 2),
    ],
    ids=["line", "cross", "dots"],
)
def test_masks_that_leave_no_shape_are_refused_and_shown(tmp_path, mask):
    with pytest.raises(PanoLessError, match="mask") as raised:
        reconstruct(with_masks(tmp_path / "in", mask), tmp_path / "out", Settings("draft"))
    assert shows_outlines(str(raised.value))


def test_the_same_seed_gives_the_same_result(result, capture, tmp_path, device):
    if device != "cpu":
        pytest.skip("gsplat sums its gradients in no fixed order")
    reconstruct(capture, tmp_path / "again", Settings(device=device))
    for name in ("environment.exr", "visibility.exr", "surfels.ply", "cameras.json"):
        assert (tmp_path / "again" / name).read_bytes() == (result / name).read_bytes()


def test_size_and_fill_can_be_chosen(solve, tmp_path):
    scene = Scene(span=25)
    smooth = solve(scene, map_height=1024)
    blurred = reconstruct(tmp_path / "in", tmp_path / "out", Settings("draft", map_height=1024, fill="blur"))
    assert smooth.environment.shape == (1024, 2048, 3)
    seen, unseen = smooth.visibility > 0.99, smooth.visibility < 0.01
    np.testing.assert_allclose(smooth.environment[seen], blurred.environment[seen], rtol=0.02)
    assert np.abs(smooth.environment - blurred.environment)[unseen].mean() > 1e-3
    for image in (smooth.environment, blurred.environment):
        assert np.abs(image[:, 0] - image[:, -1]).max() < 0.02 and np.ptp(image[0], axis=0).max() < 0.02


def test_the_report_needs_no_other_file_and_keeps_names_as_text(tmp_path):
    capture = Scene().write(tmp_path / "in")
    listed = json.loads((capture / "transforms.json").read_text())
    listed["frames"].insert(0, listed["frames"][0] | {"file_path": "<script>alert(1)</script>.png"})
    (capture / "transforms.json").write_text(json.dumps(listed))
    events = []
    reconstruct(capture, tmp_path / "out", Settings("draft"), events.append, tmp_path / "preview.png")
    page = (tmp_path / "out/report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page
    assert page.count('src="') == page.count('src="data:image/') >= 6
    fractions = [event.fraction for event in events if event.kind == "progress"]
    assert fractions == sorted(fractions) and fractions[-1] == 1
    assert Image.open(tmp_path / "preview.png").size == (384, 192)
