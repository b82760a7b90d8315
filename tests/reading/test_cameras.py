"""Lenses and poses: sizes, turns, distortion, far origins and up axes."""

import captures
import cv2
import numpy as np
import pytest
from captures import FOCAL, assert_alike, changed, cropped, junk_under_the_mask, load_capture, set_pose
from panoless.trainer.capture.placement import place
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

clean = captures.clean


def test_frames_may_each_have_their_own_size_and_cut_the_object(clean, tmp_path):
    frames = load_capture(changed(clean, tmp_path, cropped)).frames
    for found, whole in zip(frames, load_capture(clean).frames, strict=True):
        rows, columns = np.nonzero(found.insets)
        pixels = whole.camera.project(found.camera.position + found.camera.rays()[rows, columns])[0]
        np.testing.assert_allclose(pixels % 1, 0.5, atol=1e-6)
        assert (whole.colour[tuple(pixels.astype(int).T[::-1])] == found.colour[rows, columns]).all()
        assert found.mask[:, -1].any() and not whole.mask[:, -1].any()
    assert np.abs(place(frames)[0].centre).max() < 0.25


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_lens_that_was_solved_on_the_stored_pixels_is_turned_with_them(clean, tmp_path, turns):
    def distorted(listed, frame, path, pixels):
        frame |= {"fl_y": 1.1 * FOCAL, "cy": 30, "k1": 0.1, "p1": 0.02, "p2": -0.03}

    def sideways(listed, frame, path, pixels):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = {1: 6, 2: 3, 3: 8}[turns]
        Image.fromarray(np.rot90(pixels, turns)).save(path, exif=exif)
        for _ in range(turns):  # anticlockwise
            pose, (w, h, x, y, cx, cy, p1, p2) = np.array(frame["transform_matrix"]), map(frame.get, names)
            frame |= dict(zip(names, (h, w, y, x, cy, w - cx, -p2, p1), strict=True))
            frame["transform_matrix"] = (pose[:, [1, 0, 2, 3]] * [-1, 1, 1, 1]).tolist()
        frame |= {"colmap_im_id": 1} if turns == 2 else {}  # the image's shape cannot tell half a turn

    names = "w", "h", "fl_x", "fl_y", "cx", "cy", "p1", "p2"
    upright = changed(clean, tmp_path / "upright", cropped, distorted)
    assert_alike(changed(clean, tmp_path / "sideways", cropped, distorted, sideways), upright)


def test_a_long_lens_far_from_the_origin_finds_the_same_object(clean, tmp_path):
    def from_afar(listed, frame, path, pixels):
        pose = np.array(frame["transform_matrix"])
        pose[:3, 3] = 20 * pose[:3, 3] + [1e5, -2e5, 50]
        frame |= {"transform_matrix": pose.tolist(), "fl_x": 20 * FOCAL}

    far, near = (place(load_capture(one).frames)[0] for one in (changed(clean, tmp_path, from_afar), clean))
    assert far.centre == pytest.approx(near.centre + np.array([1e5, -2e5, 50]), abs=0.01)
    assert far.radius == pytest.approx(near.radius, rel=0.05)


@pytest.mark.parametrize(("up", "axis", "degrees"), [("Y", "x", -90), ("-Y", "x", 90), ("-z", "x", 180)])
def test_another_up_axis_is_noticed_and_can_be_named(clean, tmp_path, up, axis, degrees):
    turn, events = np.eye(4), []
    turn[:3, :3] = Rotation.from_euler(axis, degrees, degrees=True).as_matrix()
    tilted = changed(clean, tmp_path, set_pose(lambda pose: turn @ pose))
    assert_alike(load_capture(tilted, listener=events.append), clean, turn=turn[:3, :3])
    assert len(events) == 1 and f"{up.upper()} or --up=cameras" in events[0].text
    assert_alike(load_capture(tilted, up=up), clean)
    assert_alike(load_capture(tilted, up="cameras"), clean)


def barrel(listed, frame, path, pixels):
    listed["k1"] = -0.6
    distorted = ideal = (np.moveaxis(np.indices((64, 64))[::-1], 0, -1) - 31.5) / FOCAL
    for _ in range(30):
        ideal = distorted / (1 - 0.6 * (ideal**2).sum(-1, keepdims=True).clip(0, 0.4))
    Image.fromarray(cv2.remap(pixels, np.float32(ideal * FOCAL + 31.5), None, cv2.INTER_LINEAR)).save(path)


def test_lens_distortion_is_taken_out_and_spreads_no_junk(clean, tmp_path):
    found = load_capture(changed(clean, tmp_path / "plain", barrel)).frames[0]
    assert found.mask.sum() == pytest.approx(load_capture(clean).frames[0].mask.sum(), rel=0.005)
    junky = load_capture(changed(clean, tmp_path / "junk", barrel, junk_under_the_mask)).frames[0]
    assert (junky.colour == found.colour).all()
