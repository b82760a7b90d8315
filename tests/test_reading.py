"""Captures as people save them, and as they break."""

import json
import shutil

import cv2
import numpy as np
import pytest
from analytic import Scene, write_exr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from panoless.formats.camera import Camera
from panoless.formats.errors import PanoLessError
from panoless.formats.photos import read_photo
from panoless.formats.transforms import read_transforms, write_transforms
from panoless.trainer.capture import load_capture
from panoless.trainer.placement import place
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

reusing_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return Scene(views=8, size=64).write(tmp_path_factory.mktemp("clean"))


def changed(clean, folder, change):
    """A copy in which `change(listed, frame, image path, RGBA pixels)` has been applied to each frame."""
    shutil.copytree(clean, folder, dirs_exist_ok=True)
    (folder / "masks").mkdir()
    listed = json.loads((folder / "transforms.json").read_text())
    for frame in list(listed["frames"]):
        path = folder / frame["file_path"]
        change(listed, frame, path, np.array(Image.open(path)))
    (folder / "transforms.json").write_text(json.dumps(listed, ensure_ascii=False), encoding="utf-8-sig")
    return folder


def windows_paths(listed, frame, path, pixels):
    path.rename(path.with_name(f"vue é {path.stem}.PNG"))
    frame["file_path"] = f".\\images\\vue é {path.stem}"


def sixteen_bits(listed, frame, path, pixels):
    cv2.imwrite(str(path), pixels[..., [2, 1, 0, 3]].astype(np.uint16) * 257)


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


def downscaled_after_solving(listed, frame, path, pixels):
    frame |= {"w": 256.0, "h": 256.0, "fl_x": 128 / np.tan(0.3), "cx": 128, "cy": 128}


def scaled_camera_object(listed, frame, path, pixels):
    frame["transform_matrix"] = (np.array(frame["transform_matrix"]) * [2, 2, 2, 1])[:3].tolist()


def exr_with_bad_values(listed, frame, path, pixels):
    alpha, codes = pixels[..., 3:] / 255, pixels[..., :3] / 255
    linear = np.where(codes <= 0.04045, codes / 12.92, ((codes + 0.055) / 1.055) ** 2.4) * alpha
    linear[32, 32], linear[0, 0] = np.nan, -1
    path.unlink()
    write_exr(path.with_suffix(".exr"), np.dstack([linear, alpha]))


@pytest.mark.parametrize(
    "change",
    [
        windows_paths,
        sixteen_bits,
        junk_under_the_mask,
        mask_beside("{}.png", lambda mask: mask.convert("P")),
        mask_beside("{}.png.png", lambda mask: mask.resize((128, 128), Image.NEAREST)),
        mask_beside("{}.jpg", lambda mask: mask),
        mask_beside("{}.png", lambda mask: mask.point(lambda value: value > 127)),
        stored_sideways,
        downscaled_after_solving,
        scaled_camera_object,
        exr_with_bad_values,
    ],
)
def test_files_as_people_save_them_read_like_clean_ones(clean, tmp_path, change):
    for found, expected in zip(
        load_capture(changed(clean, tmp_path, change)).frames, load_capture(clean).frames, strict=True
    ):
        assert found.window == expected.window and np.mean((found.mask > 127) != (expected.mask > 127)) < 0.004
        assert np.abs(found.linear() - expected.linear())[expected.insets > 0].mean() < 1e-4
        np.testing.assert_allclose(found.camera.rays(), expected.camera.rays(), atol=1e-9)


def test_lens_distortion_is_taken_out(clean, tmp_path):
    def distort(listed, frame, path, pixels):
        listed["k1"], focal = -0.6, 32 / np.tan(0.3)
        distorted = ideal = (np.moveaxis(np.indices((64, 64))[::-1], 0, -1) - 31.5) / focal
        for _ in range(30):
            ideal = distorted / (1 - 0.6 * (ideal**2).sum(-1, keepdims=True).clip(0, 0.4))
        Image.fromarray(cv2.remap(pixels, np.float32(ideal * focal + 31.5), None, cv2.INTER_LINEAR)).save(path)

    found, expected = load_capture(changed(clean, tmp_path, distort)).frames[0], load_capture(clean).frames[0]
    assert found.mask.sum() == pytest.approx(expected.mask.sum(), rel=0.005)


def test_missing_frames_are_skipped_and_counted(clean, tmp_path):
    capture = load_capture(changed(clean, tmp_path, lambda _, __, path, ___: path.stem[-1] in "25" and path.unlink()))
    assert len(capture.frames) == 6 and capture.missing == ["images/view_002.png", "images/view_005.png"]


def set_pose(function):
    return lambda listed, frame, *_: frame.update(
        transform_matrix=function(np.array(frame["transform_matrix"])).tolist()
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _, __, path, ___: path.stem[-1] < "4" and path.unlink(), "4 frames .4 more are listed but missing"),
        (lambda _, __, path, pixels: Image.fromarray(0 * pixels).save(path), "8 of 8 masks are empty"),
        (lambda _, __, path, pixels: Image.fromarray(pixels[..., :3]).save(path), r"view_00\d.png has no mask"),
        (lambda _, __, path, ___: path.write_bytes(path.read_bytes()[:900]), r"view_00\d.png is truncated"),
        (lambda listed, *_: listed.update(k1=46.6), "calibration has diverged"),
        (lambda listed, *_: listed.update(camera_angle_x=39.6), "radians"),
        (lambda listed, *_: listed.update(w=640, h=480), "listed as 640 x 480"),
        (lambda listed, *_: listed.update(frames=listed["frames"][:8] * 700), "the limit is 5000"),
        (set_pose(lambda pose: pose * np.nan), "not finite"),
        (set_pose(lambda pose: pose.T), "transposed"),
        (set_pose(lambda pose: np.eye(4)), "one direction"),
        (set_pose(lambda pose: pose * [1, -1, -1, 1]), "looking along -Z"),
    ],
)
def test_unusable_captures_are_refused_with_the_cause(clean, tmp_path, change, message):
    with pytest.raises(PanoLessError, match=message):
        place(load_capture(changed(clean, tmp_path, change)).frames)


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


@reusing_folder
@given(st.sampled_from([".png", ".jpg", ".exr"]), st.floats(0, 0.95))
def test_a_truncated_image_gives_our_error(tmp_path, suffix, share):
    pixels, path = np.random.default_rng(0).integers(0, 255, (48, 48, 4), np.uint8), tmp_path / f"image{suffix}"
    write_exr(path, pixels) if suffix == ".exr" else Image.fromarray(pixels[..., :3]).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(PanoLessError, match=path.name):
        read_photo(path)
