"""Exposures, the response curve and sharpening, against a camera whose own are known."""

from dataclasses import replace

import numpy as np
import pytest
from panoless.footage.ball.brackets import cut_bracket
from panoless.footage.ball.response import solve_response
from panoless.footage.ball.search import find_detections
from panoless.footage.ball.sharpening import measure_sharpening
from panoless.footage.sources import find_footage
from panoless.formats.decoding import listed_focal
from PIL import ExifTags, Image
from tripod import Shoot

PHONE = Shoot(hdri="interior.exr", size=(480, 360), focal=520, distance=4, stops=(2, 0, -2, -4, -6), phone=True)


def solved(shoot, folder):
    shoot.write(folder / "in")
    (found,) = find_detections(find_footage(folder / "in"), None)
    brackets = [cut_bracket(found.position, found.still, found.outline)]
    return brackets, solve_response(brackets)


@pytest.mark.parametrize(
    "changes, overruled",
    [
        ({}, 0),
        ({"exif": False}, 0),
        ({"listed_stops": (2, 0, -1, -4, -6)}, 1),
        ({"listed_stops": (0, 0, 0, 0, 0)}, 5),
        ({"listed_stops": (-6, -4, -2, 0, 2)}, 5),
    ],
    ids=["right", "missing", "one wrong", "all alike", "reversed"],
)
def test_exposures_and_curve_are_right_whatever_exif_says(tmp_path, changes, overruled):
    _, response = solved(replace(PHONE, **changes), tmp_path)
    stops = np.log2([response.exposures[still][1] for still in sorted(response.exposures, key=lambda s: s.order)])
    np.testing.assert_allclose(stops - stops[1], PHONE.stops, atol=0.1)
    assert len(response.overruled) == overruled
    light = np.geomspace(0.02, 1.2, 12, dtype=np.float32)
    flat = replace(PHONE, noise=0)
    codes = [flat.develop(np.full((9, 9, 3), value), np.random.default_rng(0))[4, 4, 1] for value in light]
    ratios = response.light(np.float32(codes)) / light
    np.testing.assert_allclose(ratios / np.median(ratios), 1, atol=0.06)


@pytest.mark.parametrize("phone, peak", [(False, 1.0), (True, 1 + 0.7 * (1 - 1 / (2 * np.pi)))])
def test_sharpening_is_found_only_where_there_is_some(tmp_path, phone, peak):
    point = np.pad(np.ones((1, 1), np.float32), 9)
    sharpening = measure_sharpening(*solved(replace(PHONE, phone=phone), tmp_path))
    assert sharpening.applied(point).max() == pytest.approx(peak, abs=0.15 * phone)


@pytest.mark.parametrize(
    "tags, pixels",
    [
        ({"FocalLengthIn35mmFilm": 50}, 500),
        ({"FocalLength": 50.0, "FocalPlaneXResolution": 254.0, "FocalPlaneResolutionUnit": 2}, 500),
        ({"FocalLength": 3.6}, None),
        ({"FocalLengthIn35mmFilm": 0}, None),
    ],
)
def test_the_focal_length_of_a_full_frame_photo(tmp_path, tags, pixels):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base[name]: value for name, value in tags.items()}
    Image.new("RGB", (360, 240)).save(tmp_path / "a.jpg", exif=exif)
    assert listed_focal(tmp_path / "a.jpg").diagonals == pytest.approx((pixels or 0) / np.hypot(360, 240), rel=1e-3)
