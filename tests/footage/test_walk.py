"""A walk past a mirror ellipsoid in a room, against its true cameras, outline and surroundings."""

import json
import shutil
from dataclasses import replace
from functools import cache
from unittest import mock

import analytic
import clips
import numpy as np
import pytest
from panoless import pipeline
from panoless.footage import outlines
from panoless.footage.shots import Shot
from panoless.footage.tightening import tighten
from panoless.footage.views import View
from panoless.formats.camera import Camera
from panoless.formats.errors import PanoLessError
from panoless.formats.events import ignore
from panoless.formats.transforms import read_transforms
from panoless.trainer.settings import Settings
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation
from walks import Walk

CLOCKWISE = [0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30]  # the display matrix of a phone that is held upright
WALK = Walk(views=10, size=288, span=32, room=6, backdrop="world", tint=(0.6, 0.6, 0.6))
FOCAL = WALK.size / 2 / np.tan(analytic.ANGLE / 2)


@cache
def filmed(walk=WALK):
    """The 8-bit pictures, and the object's coverage of each."""
    colours, coverages, _ = zip(*(walk.trace(pose, fine=2) for pose in walk.poses()), strict=True)
    return np.uint8(255 * analytic.srgb(np.array(colours)) + 0.5), np.array(coverages)


def write_photos(folder, pictures, coverages=()):
    for name, images in (("images", pictures), ("masks", np.uint8(255 * np.array(coverages)))):
        (folder / name).mkdir(parents=True)
        for index, image in enumerate(images):
            Image.fromarray(image).save(folder / name / f"photo {index}.png", compress_level=1)
    return folder


def prepared(source, output, listener=ignore):
    """The frames that the trainer would be given."""
    with mock.patch("panoless.trainer.reconstruction.reconstruct_listed", lambda source, listed, *_: listed):
        return pipeline.reconstruct(source, output, listener=listener)


def turn_to(cameras, walk=WALK):
    """The rotation from the true world to that of the `cameras`, once they are known to be the true ones."""
    found, true = np.array([camera.to_world for camera in cameras]), np.array(walk.poses())
    turns = Rotation.from_matrix(found[:, :3, :3] @ true[:, :3, :3].transpose(0, 2, 1))
    assert np.degrees((turns * turns.mean().inv()).magnitude()).max() < 0.5
    assert [camera.focal[0] for camera in cameras] == pytest.approx([FOCAL] * WALK.views, rel=0.04)
    assert turns.mean().as_matrix()[2, 2] > np.cos(np.radians(1)), "the world is not upright"
    return turns.mean().as_matrix()


def outline_error(mask, coverage):
    """The mean distance between two outlines, in pixels."""
    return np.abs(mask / 255 - coverage).sum() / np.sqrt(4 * np.pi * coverage.sum())


def test_a_phones_clip_gives_the_true_masks_and_cameras_and_a_map_that_lines_up(tmp_path, capfd):
    pictures, coverages = filmed()
    clip = clips.write_clip(
        tmp_path / "walk.MOV", np.rot90(pictures, axes=(1, 2)).copy(), {"crf": "14"}, matrix=CLOCKWISE
    )
    events, work = [], tmp_path / "out.capture"
    pipeline.reconstruct(clip, tmp_path / "out", Settings(preset="draft", device="cpu"), events.append)
    fractions = [event.fraction for event in events if event.kind == "progress"]
    assert fractions == sorted(fractions) and capfd.readouterr() == ("", "")

    masks = [np.array(Image.open(work / f"masks/frame_{index:06d}.png")) for index in range(WALK.views)]
    assert np.median(list(map(outline_error, masks, coverages, strict=True))) < 0.8
    turn = turn_to([frame.camera() for frame in read_transforms(tmp_path / "out/cameras.json")])
    environment = analytic.read_exr(tmp_path / "out/environment.exr")[..., :3]
    seen = analytic.read_exr(tmp_path / "out/visibility.exr")[..., 0] > 0.5
    true = WALK.world(analytic.map_directions(len(environment))[0] @ turn)
    found, true = (ndimage.gaussian_filter(np.log(one.mean(-1) + 0.01), 6)[seen] for one in (environment, true))
    assert seen.mean() > 0.7 and np.corrcoef(found, true)[0, 1] > 0.97

    written = {path: path.stat().st_mtime_ns for path in work.glob("*/*")}
    resumed, listed = prepared(clip, tmp_path / "out"), read_transforms(work / "transforms.json")
    for one, other in zip(resumed, listed, strict=True):
        assert (one.source, one.file_path, one.mask_path) == (other.source, other.file_path, other.mask_path)
        assert one.lens.items() <= other.lens.items() and one.to_world == pytest.approx(other.to_world, abs=1e-12)

    edited = json.loads((work / "transforms.json").read_text())
    del edited["frames"][3]
    (work / "transforms.json").write_text(json.dumps(edited))
    assert [frame.file_path for frame in prepared(clip, tmp_path / "out")] == [
        frame["file_path"] for frame in edited["frames"]
    ]
    assert written == {path: path.stat().st_mtime_ns for path in work.glob("*/*")}


def test_a_short_level_walk_with_true_poses_keeps_them_and_finds_the_walls(tmp_path):
    result = pipeline.reconstruct(WALK.write(tmp_path / "in"), tmp_path / "out", Settings(preset="draft", device="cpu"))
    assert result.report["residuals"]["camera_turn_degrees"] < 0.02
    assert 6 < result.report["surroundings"]["distance"] < 8
    assert WALK.psnr(result.environment, (result.visibility > 0.5) & (analytic.map_directions(512)[0][..., 0] > 0)) > 38


def test_masked_photos_are_placed_in_any_order_and_strays_left_out(tmp_path):
    pictures, coverages = (one[:, :, 16:-16] for one in filmed())
    order, events = np.random.default_rng(0).permutation(WALK.views), []
    write_photos(tmp_path / "in", [*pictures[order], np.full_like(pictures[0], 90)], coverages[[*order, 0]])
    frames = prepared(tmp_path / "in", tmp_path / "out", events.append)
    turn_to([frames[index].camera() for index in np.argsort(order)])
    assert (frames[0].camera().width, frames[0].camera().height) == (256, 288) and not frames[0].distortion.any()
    assert ["'photo 10.png'" in event.text for event in events if event.kind == "warning"] == [True]


def test_a_short_walk_past_one_flat_wall_is_not_taken_for_a_turn(tmp_path):
    short = replace(WALK, span=22)
    pictures, coverages = filmed(short)
    noise = np.random.default_rng(0).normal(0, 3, coverages.shape)[..., None]  # without it, any first guess will do
    write_photos(tmp_path / "in", np.uint8((pictures + noise).clip(0, 255)), coverages)
    frames = prepared(tmp_path / "in", tmp_path / "out")
    turn_to([frame.camera() for frame in frames], short)


@pytest.mark.parametrize("has_masks", [False, True])
def test_a_camera_on_a_tripod_is_refused(tmp_path, has_masks):
    pictures, coverages = (one[[0] * 6] for one in filmed())
    with pytest.raises(PanoLessError, match="camera never moves"):
        prepared(write_photos(tmp_path / "in", pictures, coverages if has_masks else ()), tmp_path / "out")


def test_a_plain_backdrop_is_refused(tmp_path):
    pictures, coverages = (one[:6] for one in filmed())
    write_photos(tmp_path / "in", np.uint8(pictures * coverages[..., None]), coverages)
    with pytest.raises(PanoLessError, match="share no backdrop"):
        prepared(tmp_path / "in", tmp_path / "out")


def true_shots(folder, turns):
    """The frames with their true cameras, each turned about its own axes by a rotation vector in degrees."""
    write_photos(folder, filmed()[0])
    poses = np.array(WALK.poses())
    poses[:, :3, :3] = poses[:, :3, :3] @ Rotation.from_rotvec(turns, degrees=True).as_matrix()
    views = [View(folder / f"images/photo {index}.png", WALK.size, WALK.size) for index in range(WALK.views)]
    cameras = [Camera.from_angle(pose, WALK.size, WALK.size, analytic.ANGLE) for pose in poses]
    return [Shot(view, camera, np.zeros(5)) for view, camera in zip(views, cameras, strict=True)]


def tightened_errors(shots, rough):
    found = tighten(shots, dict(zip(shots, rough, strict=True)).get, lambda share: None)
    masks = [outlines.fill(found[shot], WALK.size, WALK.size) for shot in shots]
    return list(map(outline_error, masks, filmed()[1], strict=True))


def test_shrunken_bitten_and_missing_masks_are_mended(tmp_path):
    rough = [ndimage.binary_erosion(coverage > 0.5, iterations=2) for coverage in filmed()[1]]
    rough[3][125:165, :100], rough[6] = False, None
    errors = tightened_errors(true_shots(tmp_path, np.zeros(3)), rough)
    assert max(errors) < 1


def test_wrong_poses_do_not_spoil_good_masks(tmp_path):
    turns = np.random.default_rng(0).normal(0, 1.5, (WALK.views, 3))
    errors = tightened_errors(true_shots(tmp_path, turns), filmed()[1] > 0.5)
    assert max(errors) < 1


def test_one_wrong_pose_does_not_move_its_mask(tmp_path):
    turns = np.zeros((WALK.views, 3))
    turns[4, 1] = 1.2
    assert max(tightened_errors(true_shots(tmp_path, turns), filmed()[1] > 0.5)) < 1


def test_colmap_is_not_started_on_a_disk_that_it_would_fill(tmp_path, monkeypatch):
    write_photos(tmp_path / "in", *filmed())
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=5_000_000))
    with pytest.raises(PanoLessError, match=r"Cannot write .*poses: .* MB must be free"):
        prepared(tmp_path / "in", tmp_path / "out")
