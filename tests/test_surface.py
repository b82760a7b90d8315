"""The spline and what rays see of it, against exact shapes."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from analytic import Scene, normalised
from panoless.trainer.capture.loading import cut_out
from panoless.trainer.model import sensor
from panoless.trainer.model.hits import cast
from panoless.trainer.model.sensor import Sensor, pixel_centres
from panoless.trainer.model.surroundings import sphere
from panoless.trainer.start.hull import Cone
from scipy import ndimage
from shapes import CAMERA, ELLIPSOID, POINTS, two_balls


def hits_of(surface, camera, pixels, inverse_depth=0.0):
    return cast(surface, sensor.rays(camera, pixels), sphere(inverse_depth))


@pytest.mark.parametrize("k1", [-0.5, 0.3])
def test_rays_are_distorted_as_opencv_has_it(k1):
    lens, pixels = replace(Sensor.of(CAMERA), k1=k1), np.random.default_rng(0).uniform(20, 108, (100, 2))
    local = sensor.rays(lens, pixels).direction @ lens.axes
    projected = cv2.projectPoints(local, (0, 0, 0), (0, 0, 0), lens.intrinsics, np.array([k1, 0, 0, 0]))[0][:, 0]
    np.testing.assert_allclose(projected, pixels, atol=1e-3)
    pinhole, places = sensor.pinhole(lens, np.arange(128**2))
    rays = sensor.rays(lens, pixel_centres(np.arange(128**2), 128))
    misses = pinhole.project(rays.origin + rays.direction)[0] - pixel_centres(places, pinhole.width)
    assert np.abs(misses).max() <= 0.501 and places.max() < pinhole.width * pinhole.height


@pytest.mark.parametrize("surface", [ELLIPSOID, ELLIPSOID.subdivided(), ELLIPSOID.subdivided().subdivided()])
def test_rays_find_the_ellipsoid(surface):
    _, alpha, normals = Scene().trace(CAMERA.to_world, fine=1)
    hits, inside = hits_of(surface, CAMERA, pixel_centres(np.arange(128**2), 128)), alpha.ravel() > 0
    assert np.count_nonzero((hits.distance > 0) != inside) <= 2
    assert np.quantile(np.abs(hits.normal - normals.reshape(-1, 3))[inside], 0.99) < 1e-3
    assert hits.escapes[hits.distance > 0].all()


def test_a_footprint_is_how_the_reflection_changes_across_a_pixel():
    pixels = np.random.default_rng(0).uniform(40, 88, (100, 2))
    hits = hits_of(ELLIPSOID, CAMERA, pixels)
    for axis, step in enumerate(0.2 * np.eye(2)):
        ahead, behind = (hits_of(ELLIPSOID, CAMERA, pixels + shift).direction for shift in (step, -step))
        np.testing.assert_allclose((hits.across, hits.down)[axis], (ahead - behind) / 0.4, atol=3e-4)


def test_reflections_between_two_balls_do_not_escape():
    balls, centres, _ = two_balls()
    hits = hits_of(balls, CAMERA, pixel_centres(np.arange(128**2), 128))
    hits = hits.take(np.flatnonzero(hits.distance > 0))
    to_other = centres[(hits.point[:, 1] > 0).astype(int)] - hits.point
    ahead, miss = (to_other * hits.direction).sum(1), np.linalg.norm(np.cross(to_other, hits.direction), axis=1)
    blocked = (ahead > 0) & (miss < 0.4)
    assert blocked.sum() > 50 and (blocked == ~hits.escapes)[np.abs(miss - 0.4) > 0.02].all()


def test_reflections_end_on_near_surroundings_and_spread_as_their_neighbours_do():
    pixels = np.random.default_rng(0).uniform(40, 88, (200, 2))
    far, near = (hits_of(ELLIPSOID, CAMERA, pixels, inverse_depth) for inverse_depth in (0, 0.25))
    np.testing.assert_allclose(normalised(4 * near.direction - near.point), far.direction, atol=1e-5)
    ahead, behind = (hits_of(ELLIPSOID, CAMERA, np.add(pixels, [dx, 0]), 0.25).direction for dx in (0.5, -0.5))
    np.testing.assert_allclose(near.across, ahead - behind, atol=3e-4)


def test_a_step_moves_the_surface_but_makes_no_new_component():
    change = np.full(POINTS.shape[:3], -0.02, np.float32)
    change[:3, :3, :3] = -5
    moved = ELLIPSOID.moved(change, np.ones(change.shape, bool))
    inside = moved.coefficients < 0
    assert ndimage.label(inside)[1] == 1 and inside.sum() > (ELLIPSOID.coefficients < 0).sum()


@pytest.mark.parametrize(("centre", "inside"), [(97, [True, False, False]), (128, [True, True, False])])
def test_an_object_goes_on_beyond_the_photograph_only_as_far_as_it_is_wide_there(centre, inside):
    rows, columns = np.indices((128, 128))
    mask = np.uint8(255 * (np.hypot(rows - 64, columns - centre) < 32))
    cone = Cone(cut_out("disc", CAMERA, mask[..., None], mask, np.inf))
    points = CAMERA.position + 3 * CAMERA.rays(np.array([[131, 64], [158, 64], [140, 110.0]]))
    assert (cone.distances(points) < 0).tolist() == inside
