"""Which sources are a ball before a still camera, and where its outline is."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from panoless.footage.ball.detection import find_ball
from panoless.footage.ball.outline import Ellipse, measure_outline
from panoless.footage.ball.search import find_detections
from panoless.footage.ball.views import ball_camera, headings, reflections
from panoless.footage.sources import find_footage
from panoless.formats.errors import PanoLessError
from panoless.trainer.model.hits import cast
from panoless.trainer.model.material import STEEL_DIP, fresnel
from panoless.trainer.model.sensor import rays
from panoless.trainer.model.surroundings import sphere
from panoless.trainer.start.sphere import unit_sphere
from PIL import Image
from tripod import Shoot, conductor, normalised

SMALL = Shoot(size=(480, 360), focal=520)


def true_outline(shoot, centre=(0, 0, 0)):
    """(N, 2) pixels, from the circle along which the view's cone touches the ball."""
    pose, angles = shoot.pose(0), np.linspace(0, 2 * np.pi, 40)[:, None]
    eye = pose[:3, 3] - centre
    towards, near = normalised(eye), 1 / np.linalg.norm(eye)
    aside = normalised(np.cross(towards, [0, 0, 1]))
    around = np.cos(angles) * aside + np.sin(angles) * np.cross(towards, aside)
    x, y, z = ((near * towards + np.sqrt(1 - near**2) * around - eye) @ pose[:3, :3]).T
    return np.divide(shoot.size, 2) + shoot.focal * np.stack([x, -y], 1) / -z[:, None]


def miss(ellipse, points):
    radii = np.linalg.norm((points - ellipse.centre) @ np.linalg.inv(ellipse.shape), axis=1)
    return np.sqrt(np.mean((radii - 1) ** 2)) * ellipse.radius


def picture(shoot):
    return next(shoot.photographs())[0]


@pytest.mark.parametrize(
    "changes",
    [
        {"distance": 3.2, "hdri": "city.exr"},
        {"distance": 11, "aim": (9, -15, 2), "hdri": "interior.exr", "stand": True},
        {"distance": 7, "elevation": 25, "table": 6, "aim": (0, 8, 0), "grey_ball": True, "phone": True},
    ],
    ids=["filling the frame", "small and in a corner, on a stand", "on a table beside a grey ball"],
)
def test_the_outline_is_found_to_a_fraction_of_a_pixel(changes):
    shoot = replace(SMALL, **changes)
    pixels = picture(shoot)
    assert miss(measure_outline(pixels, find_ball(pixels)).ellipse, true_outline(shoot)) < 0.5


def test_a_loose_box_picks_the_smaller_of_two_balls():
    large, small = (replace(SMALL, distance=distance) for distance in (4, 9))
    pixels = np.hstack([picture(large), picture(small)])
    assert miss(find_ball(pixels), true_outline(large)) < 1
    assert miss(find_ball(pixels, (0.65, 0.2, 0.84, 0.75)), true_outline(small) + np.array([480, 0])) < 1


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"finish": "grey"}, "shows no clear reflections"),
        ({"finish": "printed"}, "does not squeeze its surroundings"),
        ({"stretch": 1.2}, "is oval"),
        ({"aim": (0, 90, 0)}, "nothing has a ball's round outline"),
    ],
)
def test_what_is_no_chrome_ball_is_refused_with_the_cause(tmp_path, changes, cause):
    replace(SMALL, distance=5, **changes).write(tmp_path / "in")
    with pytest.raises(PanoLessError, match=rf"No chrome ball was found in .*IMG_0000\.jpg: .*{cause}"):
        find_detections(find_footage(tmp_path / "in/IMG_0000.jpg"), None)


@pytest.mark.parametrize("size, count", [((1, 1), 1), ((3, 700), 1), ((200, 150), 7)])
def test_blank_pictures_are_refused(tmp_path, size, count):
    for index in range(count):
        Image.new("RGB", size).save(tmp_path / f"{index}.png")
    with pytest.raises(PanoLessError, match="No chrome ball was found"):
        find_detections(find_footage(tmp_path), None)


@pytest.mark.parametrize("span", [12, 60])
def test_a_walk_around_a_ball_is_not_taken_for_a_tripod(tmp_path, span):
    replace(SMALL, size=(240, 180), focal=260, positions=np.linspace(0, span, 12)).write(tmp_path / "in", fine=1)
    assert find_detections(find_footage(tmp_path / "in"), None) is None


def test_shuffled_brackets_are_sorted_into_their_positions(tmp_path):
    shoot = replace(SMALL, positions=(0, 70), stops=(3, 0, -3, -6, -12), sun=3000, distance=5)
    stems = list(shoot.write(tmp_path / "in"))
    for stem, number in zip(stems, np.random.default_rng(2).permutation(10), strict=True):
        (tmp_path / f"in/{stem}.jpg").rename(tmp_path / f"in/{number}_{stem}.jpg")
    detections = find_detections(find_footage(tmp_path / "in"), None)
    groups = sorted(sorted(still.name[2:-4] for still in found.position.stills) for found in detections)
    assert groups == [stems[:5], stems[5:]]


@given(st.floats(100, 540), st.floats(100, 380), st.floats(400, 3000), st.floats(0, 0.1))
def test_the_closed_form_is_the_trainers_image_model(x, y, focal, inverse_depth):
    camera = ball_camera(Ellipse.circle(x, y, 90), (640, 480), focal)
    pixels = np.float32([x, y]) + np.random.default_rng(0).uniform(-60, 60, (50, 2)).astype(np.float32)
    hits = cast(unit_sphere(), rays(camera, pixels), sphere(inverse_depth))
    np.testing.assert_allclose(headings(camera, pixels, inverse_depth)[0], hits.direction, atol=2e-3)
    np.testing.assert_allclose(reflections(camera, hits.direction, inverse_depth)[0], pixels, atol=0.1)


@pytest.mark.parametrize("index", [3.1 + 3.3j, 2.9 + 3.0j], ids=["chromium", "iron"])
def test_the_dipped_curve_follows_fresnels_equations_for_steel(index):
    cosines = np.cos(np.radians(np.linspace(0, 86, 50)))
    np.testing.assert_allclose(fresnel(conductor(1.0, index), cosines, STEEL_DIP), conductor(cosines, index), atol=0.03)
