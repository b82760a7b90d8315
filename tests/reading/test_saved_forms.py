"""Captures as people save them read like a clean one."""

import unicodedata

import captures
import numpy as np
import OpenEXR
import pytest
import tifffile
from analytic import write_exr
from captures import (
    assert_alike,
    changed,
    cropped,
    decoded,
    junk_under_the_mask,
    mask_beside,
    stored_sideways,
    write_sixteen_bits,
)
from PIL import ExifTags, Image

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


def test_a_mask_that_lies_like_its_photos_stored_pixels_is_turned_with_them(clean, tmp_path):
    def sideways(listed, frame, path, pixels):
        Image.fromarray(np.rot90(pixels[..., 3])).save(tmp_path / "sideways/masks" / path.name)
        stored_sideways(listed, frame, path, pixels[..., :3])

    assert_alike(changed(clean, tmp_path / "sideways", cropped, sideways), changed(clean, tmp_path / "up", cropped))
