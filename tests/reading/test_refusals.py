"""Captures that are incomplete or cannot be used."""

import captures
import numpy as np
import pytest
from captures import changed, load_capture, mask_beside, set_pose
from panoless.formats.errors import PanoLessError
from panoless.trainer.capture.placement import place
from PIL import Image

clean = captures.clean


def test_missing_frames_are_skipped_and_counted(clean, tmp_path):
    capture = load_capture(changed(clean, tmp_path, lambda _, __, path, ___: path.stem[-1] in "25" and path.unlink()))
    assert len(capture.frames) == 6 and capture.missing == ["images/view_002.png", "images/view_005.png"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _, __, path, ___: path.stem[-1] < "4" and path.unlink(), "4 frames .4 more are listed but missing"),
        (lambda _, __, path, pixels: Image.fromarray(0 * pixels).save(path), "8 of 8 masks are empty"),
        (lambda _, __, path, pixels: Image.fromarray(pixels[..., :3]).save(path), r"view_00\d.png has no mask"),
        (lambda _, __, path, ___: path.write_bytes(path.read_bytes()[:900]), r"view_00\d.png is truncated"),
        (mask_beside("{}.png", lambda mask: mask.point(lambda value: 255 - value)), "white on the object"),
        (mask_beside("{}.png", lambda mask: mask.resize((64, 32))), r"view_00\d.png is 64 x 32, another shape"),
        (lambda listed, *_: listed.update(k1=46.6), "calibration has diverged"),
        (lambda listed, *_: listed.update(fl_x=100, fl_y=290), "calibration has diverged"),
        (lambda listed, *_: listed.update(camera_model="OPENCV_FISHEYE"), "'OPENCV_FISHEYE', which is not supported"),
        (lambda listed, *_: listed.update(camera_angle_x=39.6), "radians"),
        (lambda listed, *_: listed.update(w=640, h=480), "listed as 640 x 480"),
        (lambda listed, *_: listed.update(frames=listed["frames"][:8] * 700), "the limit is 5000"),
        (set_pose(lambda pose: pose * np.nan), "not finite"),
        (set_pose(lambda pose: pose.T), "transposed"),
        (set_pose(lambda pose: np.eye(4)), "one direction"),
        (set_pose(lambda pose: np.column_stack([pose[:, :3], [4, 0, 0, 1]])), "one direction"),
        (set_pose(lambda pose: pose * [1, -1, -1, 1]), "looking along -Z"),
    ],
)
def test_unusable_captures_are_refused_with_the_cause(clean, tmp_path, change, message):
    with pytest.raises(PanoLessError, match=message) as refusal:
        place(load_capture(changed(clean, tmp_path, change)).frames, tmp_path)
    assert str(tmp_path) in str(refusal.value)
