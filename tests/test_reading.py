"""Captures as people save them, and as they break."""

import io
import json
import unicodedata

import captures
import cv2
import numpy as np
import OpenEXR
import pytest
import tifffile
from analytic import srgb, write_exr
from captures import FOCAL, assert_alike, changed, decoded, load_capture, reusing_folder, write_sixteen_bits
from hypothesis import given, settings
from hypothesis import strategies as st
from panoless.formats.camera import Camera
from panoless.formats.errors import PanoLessError
from panoless.formats.photos import read_photo
from panoless.formats.transforms import read_transforms, write_transforms
from panoless.trainer.capture.placement import place
from PIL import ExifTags, Image, ImageCms
from scipy.spatial.transform import Rotation

clean = captures.clean


def windows_paths(listed, frame, path, pixels):
    path.rename(path.with_name(f"vue é {path.stem}.PNG"))
    frame["file_path"] = f".\\images\\vue é {path.stem}"


def copied_from_a_mac(listed, frame, path, pixels):
    folder = path.parent.with_name(unicodedata.normalize("NFD", "Été"))
    folder.mkdir(exist_ok=True)
    path.rename(folder / path.name.upper())
    frame["file_path"] = f"été/{path.name}"


def solved_on_another_machine(listed, frame, path, pixels):
    frame["file_path"] = f"C:\\Users\\me\\scan\\images\\{path.name}"


def only_shrunken_copies(listed, frame, path, pixels):
    listed |= {"w": 128, "h": 128}
    frame["mask_path"] = f"masks/{path.name}"
    for name, part in (("images_2", pixels[..., :3]), ("masks_2", pixels[..., 3])):
        path.parent.with_name(name).mkdir(exist_ok=True)
        Image.fromarray(part).save(path.parent.with_name(name) / path.name)
    path.unlink()


def a_subfolder_for_each_camera(listed, frame, path, pixels):
    for name, part in (("images", pixels[..., :3]), ("masks", pixels[..., 3])):
        (path.parent.with_name(name) / path.stem).mkdir()
        Image.fromarray(part).save(path.parent.with_name(name) / path.stem / "0001.png")
    frame["file_path"] = f"images/{path.stem}/0001.png"


def vertical_angle_only(listed, frame, path, pixels):
    listed["camera_angle_y"] = listed.pop("camera_angle_x", 0.6)


def sixteen_bits(listed, frame, path, pixels):
    write_sixteen_bits(path, pixels / 255)


def sideways_tiff(listed, frame, path, pixels):
    path.unlink()
    tifffile.imwrite(path.with_suffix(".tif"), np.rot90(pixels), extratags=[(ExifTags.Base.Orientation, "H", 1, 6)])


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
    alpha = pixels[..., 3:] / 255
    linear = decoded(pixels[..., :3]) * alpha
    linear[32, 32], linear[0, 0] = np.nan, -1
    path.unlink()
    write_exr(path.with_suffix(".exr"), np.dstack([linear, alpha]))


def exr_cropped_to_its_data(listed, frame, path, pixels):
    """As a compositor saves it: without empty rows and columns, but with overscan on one side."""
    alpha = pixels[..., 3:] / 255
    stored = np.pad(np.dstack([decoded(pixels[..., :3]) * alpha, alpha])[3:-2, 4:], [(0, 0), (0, 5), (0, 0)])
    windows = {"dataWindow": np.int32([[4, 3], [68, 61]]), "displayWindow": np.int32([[0, 0], [63, 63]])}
    header = {name: tuple(corners) for name, corners in windows.items()}
    OpenEXR.File(header, {"RGBA": np.ascontiguousarray(stored, np.float32)}).write(str(path.with_suffix(".exr")))
    path.unlink()


@pytest.mark.parametrize(
    "change",
    [
        windows_paths,
        copied_from_a_mac,
        solved_on_another_machine,
        only_shrunken_copies,
        a_subfolder_for_each_camera,
        vertical_angle_only,
        sixteen_bits,
        sideways_tiff,
        junk_under_the_mask,
        mask_beside("{}.png", lambda mask: mask.convert("P")),
        mask_beside("{}.png.png", lambda mask: mask.resize((128, 128), Image.NEAREST)),
        mask_beside("{}.jpg", lambda mask: mask),
        mask_beside("{}.TIF", lambda mask: mask.point(lambda value: 255 * (value > 127), "1")),
        mask_beside("{}.png", lambda mask: Image.merge("LA", [mask.point(lambda _: 255), mask])),
        mask_beside("{}.png", lambda mask: mask.point(lambda value: value > 127)),
        stored_sideways,
        downscaled_after_solving,
        scaled_camera_object,
        exr_with_bad_values,
        exr_cropped_to_its_data,
    ],
)
def test_files_as_people_save_them_read_like_clean_ones(clean, tmp_path, change):
    assert_alike(changed(clean, tmp_path, change), clean)


def cropped(listed, frame, path, pixels):
    """Portrait, off centre, through the object, and another size for each frame."""
    left, right = 2 + int(path.stem[-1]), 44
    Image.fromarray(pixels[:, left:right]).save(path)
    frame |= {"w": right - left, "h": 64, "fl_x": FOCAL, "cx": 32 - left, "cy": 32}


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


def test_a_mask_that_lies_like_its_photos_stored_pixels_is_turned_with_them(clean, tmp_path):
    def sideways(listed, frame, path, pixels):
        Image.fromarray(np.rot90(pixels[..., 3])).save(tmp_path / "sideways/masks" / path.name)
        stored_sideways(listed, frame, path, pixels[..., :3])

    assert_alike(changed(clean, tmp_path / "sideways", cropped, sideways), changed(clean, tmp_path / "up", cropped))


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


def test_the_backdrop_is_the_undistorted_surroundings_away_from_the_object(clean, tmp_path):
    def before_a_wall(listed, frame, path, pixels):
        listed["k1"], size = 0.5, 320
        camera = Camera.from_angle(np.array(frame["transform_matrix"]), size, size, 0.6)
        grid = np.moveaxis(np.indices((size, size), np.float32)[::-1], 0, -1).reshape(-1, 1, 2) + 0.5
        ideal = cv2.undistortPoints(grid, camera.intrinsics, np.array([0.5, 0, 0, 0]), P=camera.intrinsics)
        wall = 255 * srgb(0.4 + 0.3 * np.sin(5 * camera.rays(ideal.reshape(size, size, 2))))
        wall[cv2.resize(pixels[..., 3], (size, size)) > 127] = 0
        cv2.imwrite(str(path), wall.round().astype(np.uint8)[..., ::-1])
        Image.fromarray(pixels[..., 3]).save(tmp_path / "masks" / path.name)

    frame = load_capture(changed(clean, tmp_path, before_a_wall)).frames[3]
    colour, clear = frame.backdrop.colour, frame.backdrop.clear
    assert colour.shape == (256, 256, 3) and colour.dtype == np.float32 and 0.3 < clear.mean() < 0.7
    assert np.abs(colour - 0.4 - 0.3 * np.sin(5 * frame.whole_camera.resized(256, 256).rays()))[clear].max() < 0.01
    assert not clear[0].any() and not clear[:, -1].any()  # which undistortion filled


def noise_under_alpha(listed, frame, path, pixels):
    pixels[pixels[..., 3] == 0, :3] = np.random.default_rng(0).integers(0, 255, ((pixels[..., 3] == 0).sum(), 3))
    Image.fromarray(pixels).save(path)


def mask_as_well(listed, frame, path, pixels):
    Image.fromarray(pixels[..., 3]).save(path.parent.with_name("masks") / path.name)


@pytest.mark.parametrize(
    "changes",
    [[noise_under_alpha], [noise_under_alpha, mask_as_well], [junk_under_the_mask, mask_beside("{}.png", lambda m: m)]],
)
def test_a_transparent_or_flat_background_is_no_backdrop(clean, tmp_path, changes):
    assert all(frame.backdrop is None for frame in load_capture(changed(clean, tmp_path, *changes)).frames)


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


def saved(suffix, folder):
    """A small image's bytes, with EXIF and a profile where the format has them."""
    pixels, stream, exif = np.random.default_rng(0).integers(0, 255, (24, 24, 4), np.uint8), io.BytesIO(), Image.Exif()
    if suffix == ".exr":
        write_exr(folder / "whole.exr", pixels)
        return (folder / "whole.exr").read_bytes()
    exif[ExifTags.Base.Orientation], exif[ExifTags.IFD.Exif] = 6, {ExifTags.Base.ExposureTime: 0.01}
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    kind = Image.registered_extensions()[suffix]
    Image.fromarray(pixels[..., : 3 if suffix == ".jpg" else 4]).save(
        stream, kind, exif=exif.tobytes(), icc_profile=profile
    )
    return stream.getvalue()


suffixes = st.sampled_from([".png", ".jpg", ".exr", ".tif", ".webp"])


@settings(reusing_folder, max_examples=100)
@given(suffixes, st.floats(0, 0.95))
def test_a_truncated_image_gives_our_error(tmp_path, suffix, share):
    content, path = saved(suffix, tmp_path), tmp_path / f"image{suffix}"
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(PanoLessError, match=path.name):
        read_photo(path)


@settings(reusing_folder, max_examples=300)
@given(suffixes, st.integers(0, 10**6))
def test_a_damaged_image_gives_our_error_or_pixels(tmp_path, suffix, seed):
    content, path = np.frombuffer(saved(suffix, tmp_path), np.uint8).copy(), tmp_path / f"image{suffix}"
    rng = np.random.default_rng(seed)
    content[rng.integers(0, min(len(content), 900), 3)] = rng.integers(0, 256, 3)
    path.write_bytes(content)
    try:
        assert read_photo(path).colour.shape[2] == 3
    except PanoLessError as error:
        assert path.name in str(error)


@pytest.mark.parametrize("k1", [0.0, np.float32(-0.25)])
def test_radial_distortion_round_trips_for_every_lens(tmp_path, k1):
    cameras = [Camera.from_angle(np.eye(4), 64, 48, angle) for angle in (0.5, 0.5, 0.9)]
    write_transforms(tmp_path / "cameras.json", zip("abc", cameras, strict=True), k1)
    assert [listed.distortion.tolist() for listed in read_transforms(tmp_path / "cameras.json")] == 3 * [
        [k1, 0, 0, 0, 0]
    ]
    assert ("k1" in (tmp_path / "cameras.json").read_text()) == bool(k1)
