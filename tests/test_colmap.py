"""COLMAP models, written here by hand in the documented text and binary layouts."""

import json
import shutil
import struct

import captures
import numpy as np
import pytest
from captures import FOCAL, assert_alike, changed, load_capture, reusing_folder
from hypothesis import given, settings
from hypothesis import strategies as st
from panoless.formats import extras
from panoless.formats.errors import PanoLessError
from panoless.formats.poses import find_poses, read_poses, upright
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

clean = captures.clean

MODEL_IDS = {"SIMPLE_PINHOLE": 0, "PINHOLE": 1, "SIMPLE_RADIAL": 2, "RADIAL": 3, "OPENCV": 4, "FULL_OPENCV": 6}
PLAIN = "SIMPLE_PINHOLE", 64, 64, [FOCAL, 32, 32]
TILT = Rotation.from_rotvec([1.3, -0.6, 0]).as_matrix()  # about a level axis, so the least turn back is its inverse


def write_model(folder, poses, suffix=".bin", lens=PLAIN):
    """`poses` are camera-to-world in Blender's convention, by name."""
    folder.mkdir(parents=True, exist_ok=True)
    (kind, width, height, parameters), rows = lens, []
    for number, (name, pose) in enumerate(poses.items(), 1):
        turn = (pose[:3, :3] * [1, -1, -1]).T
        rows.append((number, *np.roll(Rotation.from_matrix(turn).as_quat(), 1), *-turn @ pose[:3, 3], 1, name))
    if suffix == ".txt":
        cameras = f"# Cameras\n1 {kind} {width} {height} {' '.join(map(str, parameters))}\n".encode()
        images = "".join(["# Images\n", *(" ".join(map(str, row)) + "\n1.5 2.5 -1\n" for row in rows)]).encode()
    else:
        cameras = struct.pack(f"<QIiQQ{len(parameters)}d", 1, 1, MODEL_IDS[kind], width, height, *parameters)
        points = struct.pack("<Qddq", 1, 1.5, 2.5, -1)
        images = b"".join(struct.pack("<I7dI", *row[:-1]) + row[-1].encode() + b"\0" + points for row in rows)
        images = struct.pack("<Q", len(rows)) + images
    (folder / f"cameras{suffix}").write_bytes(cameras)
    (folder / f"images{suffix}").write_bytes(images)
    return folder


def tilted_poses(clean, prefix=""):
    turn = np.eye(4)
    turn[:3, :3] = TILT
    frames = json.loads((clean / "transforms.json").read_text())["frames"]
    return {prefix + frame["file_path"].split("/")[1]: turn @ frame["transform_matrix"] for frame in reversed(frames)}


@pytest.mark.parametrize(
    ("model", "suffix", "images", "given_as"),
    [
        ("sparse/0", ".bin", "images", "."),
        ("sparse/0", ".txt", "images_4", "sparse"),
        ("sparse", ".bin", "images", "sparse/cameras.bin"),
        ("colmap/sparse/0", ".bin", "images", "colmap/sparse/0"),
        ("distorted/sparse/0", ".bin", "input", "."),
        (".", ".txt", ".", "."),
    ],
)
def test_projects_read_like_the_clean_capture_and_stand_upright(clean, tmp_path, model, suffix, images, given_as):
    shutil.copytree(clean / "images", tmp_path / images, dirs_exist_ok=True)
    write_model(tmp_path / model, tilted_poses(clean), suffix, ("PINHOLE", 256, 256, [4 * FOCAL] * 2 + [128] * 2))
    assert_alike(load_capture(tmp_path / given_as), clean)


def test_a_named_axis_is_taken_at_its_word(clean, tmp_path):
    shutil.copytree(clean / "images", tmp_path / "images")
    assert_alike(load_capture(write_model(tmp_path, tilted_poses(clean)), up="+Z"), clean, turn=TILT)


def test_cameras_that_were_not_level_get_a_warning(clean, tmp_path):
    poses, events = tilted_poses(clean), []
    for pose, turn in zip(poses.values(), Rotation.random(8, 0).as_matrix(), strict=True):
        pose[:3, :3] = turn
    read_poses(write_model(tmp_path, poses), listener=events.append)
    assert [event.kind for event in events] == ["warning"] and "--up" in events[0].text


@pytest.mark.parametrize("points", ["\r\n\r\n", "\r\n"])
def test_text_from_windows_with_spaces_in_names_and_no_points(clean, tmp_path, points):
    shutil.copytree(clean / "images", tmp_path / "images/prise é 1")
    write_model(tmp_path / "sparse/0", tilted_poses(clean, "prise é 1\\"), ".txt")
    for path in (tmp_path / "sparse/0").iterdir():
        text = path.read_text("utf-8").replace("\n1.5 2.5 -1\n", points).partition("\n")[2]
        path.write_bytes(text.rstrip().encode("utf-8-sig"))
    assert_alike(tmp_path, clean)


def test_the_largest_model_is_taken_and_named(clean, tmp_path):
    shutil.copytree(clean / "images", tmp_path / "images")
    poses, events = tilted_poses(clean), []
    write_model(tmp_path / "sparse/0", dict(list(poses.items())[:3]))
    write_model(tmp_path / "sparse/1", poses)
    assert_alike(load_capture(find_poses(tmp_path), listener=events.append), clean)
    assert len(events) == 1 and "3, 8 frames" in events[0].text and str(tmp_path / "sparse/1") in events[0].text


def test_photos_that_were_solved_on_their_side_stand_upright(clean, tmp_path):
    def sideways(listed, frame, path, pixels):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6
        Image.fromarray(np.rot90(pixels)).save(path, exif=exif)

    (changed(clean, tmp_path, sideways) / "transforms.json").unlink()
    write_model(tmp_path, {name: pose[:, [1, 0, 2, 3]] * [-1, 1, 1, 1] for name, pose in tilted_poses(clean).items()})
    assert_alike(tmp_path, clean)


def test_a_missing_extra_is_named_and_photos_have_no_poses(clean, tmp_path, monkeypatch):
    assert find_poses(clean / "images") is None
    monkeypatch.setattr(extras, "find_spec", lambda module: None)
    with pytest.raises(PanoLessError, match=r"pycolmap.*pip install.*\[colmap\]"):
        read_poses(write_model(tmp_path, tilted_poses(clean)))


@pytest.mark.parametrize(("pan", "tilt", "error"), [(40, (20, 50), 1), (180, (70, 80), 1), (0, (-30, 30), 3)])
def test_cameras_with_unsteady_hands_give_the_up(pan, tilt, error):
    rng, poses = np.random.default_rng(0), np.tile(np.eye(4), (60, 1, 1))
    angles = np.column_stack([rng.normal(0, 1, 60), 90 - np.linspace(*tilt, 60), rng.uniform(-pan, pan, 60)])
    poses[:, :3, :3] = TILT @ Rotation.from_euler("zxz", angles, degrees=True).as_matrix()
    assert Rotation.from_matrix(upright(poses) @ TILT).magnitude() < np.radians(2 * error)
    assert (upright(poses) @ TILT)[2, 2] > np.cos(np.radians(error))


@reusing_folder
@given(st.sampled_from(list(MODEL_IDS)), st.sampled_from([".bin", ".txt"]), st.integers(0, 10**6))
def test_any_camera_projects_as_it_does_in_colmap(tmp_path, kind, suffix, seed):
    import cv2
    import pycolmap

    rng, pose, folder = np.random.default_rng(seed), np.eye(4), tmp_path / suffix[1:]
    size, focals = rng.integers(500, 4000, 2), 1 if kind in ("SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL") else 2
    terms = {"SIMPLE_RADIAL": 1, "RADIAL": 2, "OPENCV": 4, "FULL_OPENCV": 8}.get(kind, 0)
    parameters = [*rng.uniform(4000, 8000, focals), *size * rng.uniform(0.3, 0.7, 2), *rng.uniform(-0.03, 0.03, terms)]
    pose[:3, :3], pose[:3, 3] = Rotation.from_quat(rng.normal(size=4)).as_matrix(), rng.normal(0, 100, 3)
    (frame,) = read_poses(write_model(folder, {"a b%20é.jpg": pose}, suffix, (kind, *size, parameters)), "+Z")
    assert frame.file_path == "images/a b%20é.jpg"
    np.testing.assert_allclose(frame.to_world, pose, atol=1e-9)
    points = np.column_stack([rng.uniform(-0.3, 0.3, (5, 2)), np.ones(5)])
    theirs = pycolmap.Camera(model=kind, width=size[0], height=size[1], params=parameters).img_from_cam(points)
    ours = cv2.projectPoints(points, np.zeros(3), np.zeros(3), frame.camera().intrinsics, frame.distortion)[0]
    np.testing.assert_allclose(ours[:, 0], theirs, atol=1e-6)


@settings(reusing_folder, max_examples=100)
@given(st.sampled_from(["cameras.bin", "images.bin", "cameras.txt", "images.txt"]), st.booleans(), st.integers(0, 9999))
def test_a_damaged_model_gives_our_error_or_sound_cameras(clean, tmp_path, name, is_cut, seed):
    rng, path = np.random.default_rng(seed), tmp_path / name[-3:] / name
    write_model(path.parent, tilted_poses(clean), path.suffix)
    content = np.fromfile(path, np.uint8)
    content[rng.integers(0, len(content), 0 if is_cut else 2)] = rng.choice([0, 32, 45, 101, 127, 255])
    path.write_bytes(content[: rng.integers(len(content)) if is_cut else None])
    try:
        cameras = [frame.camera() for frame in read_poses(path.parent)]
    except PanoLessError as error:
        assert str(path.parent) in str(error) and "\n" not in str(error)
    else:
        assert not (is_cut and path.suffix == ".bin")
        assert all(np.isfinite(camera.to_world).all() and np.isfinite(camera.intrinsics).all() for camera in cameras)
