"""Pose files, written and read back, and with junk in them."""

import json

import captures
import numpy as np
import pytest
from captures import load_capture, reusing_folder
from hypothesis import given, settings
from hypothesis import strategies as st
from panoless.formats.camera import Camera
from panoless.formats.errors import PanoLessError
from panoless.formats.transforms import read_transforms, write_transforms
from scipy.spatial.transform import Rotation

clean = captures.clean


@reusing_folder
@given(st.integers(0, 10**6))
def test_any_cameras_round_trip(tmp_path, seed):
    rng, cameras = np.random.default_rng(seed), []
    for turn in Rotation.from_quat(rng.normal(size=(3, 4))).as_matrix():
        lens = *rng.integers(1, 5000, 2).tolist(), tuple(rng.uniform(10, 9000, 2)), tuple(rng.uniform(0, 900, 2))
        cameras.append(Camera(np.eye(4), *lens).posed(turn, rng.normal(0, 10 ** rng.uniform(-3, 6), 3)))
    write_transforms(tmp_path / "cameras.json", zip("abc", cameras, strict=True))
    for listed, camera in zip(read_transforms(tmp_path / "cameras.json"), cameras, strict=True):
        found = listed.camera()
        assert (found.width, found.height, found.focal, found.centre) == (
            camera.width,
            camera.height,
            camera.focal,
            camera.centre,
        )
        np.testing.assert_allclose(found.to_world, camera.to_world, atol=1e-12)


@pytest.mark.parametrize("k1", [0.0, np.float32(-0.25)])
def test_radial_distortion_round_trips_for_every_lens(tmp_path, k1):
    cameras = [Camera.from_angle(np.eye(4), 64, 48, angle) for angle in (0.5, 0.5, 0.9)]
    write_transforms(tmp_path / "cameras.json", zip("abc", cameras, strict=True), k1)
    assert [listed.distortion.tolist() for listed in read_transforms(tmp_path / "cameras.json")] == 3 * [
        [k1, 0, 0, 0, 0]
    ]
    assert ("k1" in (tmp_path / "cameras.json").read_text()) == bool(k1)


junk = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=4), lambda inner: st.lists(inner, max_size=4)
)


keys = [
    "frames",
    "file_path",
    "mask_path",
    "transform_matrix",
    "camera_angle_x",
    "w",
    "fl_x",
    "cy",
    "k1",
    "camera_model",
    "camera_angle_y",
    "clip_level",
]


@settings(reusing_folder, max_examples=200)
@given(st.sampled_from(keys), junk, st.booleans())
def test_junk_in_a_pose_file_gives_our_error_or_a_capture(clean, key, value, in_frame):
    listed = json.loads((clean / "transforms.json").read_text())
    (listed["frames"][2] if in_frame else listed)[key] = value
    (clean / "junk.json").write_text(json.dumps(listed))
    try:
        frames = load_capture(clean / "junk.json").frames
    except PanoLessError as error:
        assert str(clean) in str(error)
    else:
        assert len(frames) >= 7 and all(np.isfinite(frame.camera.intrinsics).all() for frame in frames)
