"""The generator's seen directions against closed forms, on mirrors that are ray traced exactly."""

import numpy as np
import pytest
from analytic import map_directions, normalised, pose
from panoless.benchmark_gen.arcs import Ball
from panoless.benchmark_gen.layout import Layout
from panoless.benchmark_gen.solids import Solid
from panoless.benchmark_gen.visibility import TrueVisibility, share_of_sphere
from panoless.formats.camera import Camera
from scipy.optimize import brentq

LIMIT = np.radians(2.8125)  # the documented resolution
ROWS = 256


def view_of(camera, squash=(1, 1, 1), half_height=np.inf):
    """Coverage, normals and depth of the unit ball or, with a zero in `squash`, of a cylinder, cut to a height."""
    rays = camera.rays()
    origin, local = camera.position * squash, rays * squash
    a, b = (local**2).sum(-1), local @ origin
    discriminant = b * b - a * (origin @ origin - 1)
    distance = (-b - np.sqrt(discriminant.clip(0))) / a
    points = camera.position + distance[..., None] * rays
    alpha = (discriminant > 0) & (np.abs(points[..., 2]) < half_height)
    return alpha, np.float32(normalised(points * squash)), distance * (rays @ camera.axes[:, 2])


def seen_in(views, rows=ROWS, layout=None):
    visibility = TrueVisibility(lambda points, *_: np.zeros(len(points), bool), rows, layout)
    for camera, passes in views:
        visibility.add_view(camera, *passes)
    return visibility.image() > 0


def distant_camera(pixels_per_radius, azimuth=0, elevation=0):
    """Nearly orthographic."""
    size = 2 * pixels_per_radius + 4
    focal = 1000.0 * pixels_per_radius
    return Camera(pose(azimuth, elevation, 1000), size, size, (focal, focal), (size / 2, size / 2))


@pytest.mark.parametrize(("azimuth", "elevation", "rows"), [(0, 0, ROWS), (180, 10, ROWS), (40, 80, 600)])
@pytest.mark.parametrize("radius", [60, 150])
def test_a_ball_shows_the_cap_in_which_its_footprints_are_short(radius, azimuth, elevation, rows):
    """At an angle of incidence i, the ray turns by 2 / (radius cos i) for a pixel outward, and leaves at 2 i.
    Along an image diagonal, a pixel's side is only partly outward, so it stays short for longer."""

    def diagonal_side(incidence):
        return np.sqrt(2) / radius * np.hypot(1 / np.cos(incidence), np.cos(incidence))

    camera = distant_camera(radius, azimuth, elevation)
    seen = seen_in([(camera, view_of(camera))], rows)
    angles = np.arccos((map_directions(rows)[0] @ normalised(camera.position)).clip(-1, 1))
    nearest = 2 * np.arccos(2 / (radius * LIMIT))
    farthest = 2 * brentq(lambda incidence: diagonal_side(incidence) - LIMIT, 0, 1.56)
    assert seen[angles < nearest - 1.5 * LIMIT].all()
    assert not seen[angles > farthest + LIMIT].any()


def test_a_ball_that_is_too_small_in_the_frame_shows_nothing():
    camera = distant_camera(38)  # its sharpest footprint is 3 degrees wide
    assert not seen_in([(camera, view_of(camera))]).any()


@pytest.mark.parametrize("repeats", [1, 20])
def test_a_cylinder_shows_a_band_as_thin_as_its_footprints_however_often_it_is_photographed(repeats):
    """It spreads rays sideways alone, so the band's height is the angle that it subtends: 0.7 degrees."""
    half_height = 1000 * np.tan(np.pi / 512)
    camera = Camera(pose(0, 0, 1000), 204, 140, (100_000, 10_000), (102, 70))  # 100 pixels to a radius sideways
    seen = seen_in([(camera, view_of(camera, (1, 1, 0), half_height))] * repeats, 512)
    assert np.flatnonzero(seen.any(1)).tolist() == [255, 256]
    reach = 2 * np.arccos(2 / (100 * LIMIT))  # to each side
    assert share_of_sphere(seen) == pytest.approx(reach / np.pi * np.sin(np.pi / 512), rel=0.03)


def view_of_disc(camera):
    """Coverage, normals and depth of a flat mirror of radius 1 that faces +X."""
    rays = camera.rays()
    distance = -camera.position[0] / rays[..., 0]
    alpha = np.linalg.norm(camera.position + distance[..., None] * rays, axis=-1) < 1
    return alpha, np.broadcast_to(np.float32([1, 0, 0]), rays.shape), distance * (rays @ camera.axes[:, 2])


def test_a_mirror_shows_a_table_where_it_is_and_not_what_a_ball_hides_from_it_or_from_the_centre():
    """A point is in a flat mirror if the line to the camera's mirror image crosses the disc."""
    camera = Camera.from_angle(pose(0, 35, 4), 300, 300, 0.6)
    table = Solid("box", np.array([0, 0, -1.5]), np.diag([50, 50, 0.5]))
    prop = Solid("ellipsoid", np.array([0.9, 0.5, -0.3]), 0.15 * np.eye(3))
    seen = seen_in([(camera, view_of_disc(camera))], layout=Layout(Ball(np.zeros(3), 1), table, (prop,), False))

    directions = map_directions(ROWS)[0]
    points = directions / np.abs(directions[..., 2:])
    image = camera.position * [-1, 1, 1]
    lines = normalised(points - image)
    radius = np.linalg.norm(image - image[0] / lines[..., :1] * lines, axis=-1)
    is_ahead = (directions[..., 0] > 0) & (directions[..., 2] < 0)
    past_mirror = np.linalg.norm(np.cross(lines, prop.centre - image), axis=-1)  # how far lines pass from the prop
    past_centre = np.linalg.norm(np.cross(directions, prop.centre), axis=-1)
    is_shown = is_ahead & (radius < 0.95)
    is_shaded = is_shown & (past_mirror < 0.13) & (past_centre > 0.17)
    assert seen[is_shown & (past_mirror > 0.18) & (past_centre > 0.18)].all() and is_shown.sum() > 5000
    assert not seen[is_shaded].any() and is_shaded.sum() > 50
    is_beyond = (radius > 1.03) | (directions[..., 0] < -0.02) | (directions[..., 2] > 0)
    assert not seen[is_beyond & (past_centre > 0.17)].any()


def test_what_the_photographer_covers_is_not_seen():
    camera = Camera.from_angle(pose(0, 0, 4), 200, 200, 0.6)
    layouts = (Layout(Ball(np.zeros(3), 1), None, (), is_there) for is_there in (False, True))
    alone, behind = (seen_in([(camera, view_of_disc(camera))], layout=layout) for layout in layouts)
    assert alone[ROWS // 2 - 2 :][:16, ROWS].all() and not behind[ROWS // 2 - 2 :][:16, ROWS].any()
    assert behind[ROWS // 2 - 4, [ROWS - 15, ROWS + 15]].all()
