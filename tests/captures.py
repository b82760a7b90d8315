"""A small clean capture, copies of it that are saved in other ways, and the check that they read alike."""

import json
import shutil

import cv2
import numpy as np
import pytest
from analytic import Scene
from hypothesis import HealthCheck, settings
from panoless.formats.poses import read_poses
from panoless.trainer.capture import loading
from PIL import ExifTags, Image

SIZE, FOCAL = 64, 32 / np.tan(0.3)
reusing_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    return Scene(views=8, size=SIZE).write(tmp_path_factory.mktemp("clean"))


def load_capture(path, colour_space=None, **reading):
    return loading.load_capture(read_poses(path, **reading), colour_space)


def changed(clean, folder, *changes):
    """A copy in which each `change(listed, frame, image path, RGBA pixels)` has been applied to each frame."""
    shutil.copytree(clean, folder, dirs_exist_ok=True)
    (folder / "masks").mkdir()
    listed = json.loads((folder / "transforms.json").read_text())
    for change in changes:
        for frame in list(listed["frames"]):
            path = folder / frame["file_path"]
            change(listed, frame, path, np.array(Image.open(path)))
    (folder / "transforms.json").write_text(json.dumps(listed, ensure_ascii=False), encoding="utf-8-sig")
    return folder


def junk_under_the_mask(listed, frame, path, pixels):
    pixels[pixels[..., 3] == 0, :3] = 255, 0, 255
    Image.fromarray(pixels).save(path)


def mask_beside(name, convert):
    def change(listed, frame, path, pixels):
        convert(Image.fromarray(pixels[..., 3])).save(path.parent.parent / "masks" / name.format(path.stem))
        Image.fromarray(pixels[..., :3]).save(path)

    return change


def stored_sideways(listed, frame, path, pixels):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(pixels)).save(path, exif=exif)


def cropped(listed, frame, path, pixels):
    """Portrait, off centre, through the object, and another size for each frame."""
    left, right = 2 + int(path.stem[-1]), 44
    Image.fromarray(pixels[:, left:right]).save(path)
    frame |= {"w": right - left, "h": 64, "fl_x": FOCAL, "cx": 32 - left, "cy": 32}


def set_pose(function):
    return lambda listed, frame, *_: frame.update(
        transform_matrix=function(np.array(frame["transform_matrix"])).tolist()
    )


def decoded(codes):
    """8-bit sRGB in linear light."""
    return np.where(codes <= 10, codes / 255 / 12.92, ((codes / 255 + 0.055) / 1.055) ** 2.4)


def write_sixteen_bits(path, fractions):
    cv2.imwrite(str(path), (65535 * fractions[..., [2, 1, 0, 3]]).round().astype(np.uint16))


def assert_alike(found, expected, tolerance=1e-4, turn=None):
    """Two captures, or their folders. `turn` takes the expected world to the found one."""
    found, expected = (one if hasattr(one, "frames") else load_capture(one) for one in (found, expected))
    turn = np.eye(3) if turn is None else turn
    for one, other in zip(found.frames, expected.frames, strict=True):
        assert one.window == other.window and np.mean((one.mask > 127) != (other.mask > 127)) < 0.004
        assert np.abs(one.linear() - other.linear())[other.insets > 0].mean() < tolerance
        np.testing.assert_allclose(one.camera.rays(), other.camera.rays() @ turn.T, atol=1e-8)
        np.testing.assert_allclose(one.camera.position, turn @ other.camera.position, atol=1e-8)
