"""The spline against an exact ellipsoid, and Align's Jacobians against finite differences."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from analytic import ANGLE, SHAPE, Scene, normalised, pose
from panoless.formats.camera import Camera
from panoless.trainer.align.rows import NEARNESS, Rows, outline_rows, reflection_rows
from panoless.trainer.capture.loading import cut_out
from panoless.trainer.model import cubemap
from panoless.trainer.model.hits import look, pixel_centres, rig_of
from panoless.trainer.model.poses import Poses
from panoless.trainer.model.surface import Surface
from panoless.trainer.model.surroundings import FAR
from panoless.trainer.solver.skyline import PANEL, Skyline
from panoless.trainer.start.hull import Cone
from scipy import ndimage

CELL, CAMERA = 0.1, Camera.from_angle(pose(20, 10), 128, 128, ANGLE)
POINTS = np.moveaxis(np.indices((27, 27, 27)), 0, -1) * CELL - 1.3


def spline_of(values):
    return Surface(ndimage.spline_filter(values, mode="nearest").astype(np.float32), np.full(3, -1.3), CELL)


ELLIPSOID = spline_of(0.6 * (np.linalg.norm(POINTS @ np.linalg.inv(SHAPE).T, axis=-1) - 1))


def sight_of(surface, camera, pixels, nearness=0.0):
    views, walls = np.zeros(len(pixels), np.int32), FAR + np.float32(nearness)
    return look(surface, rig_of([camera]), views, pixels.astype(np.float32), walls=walls)


@pytest.mark.parametrize("surface", [ELLIPSOID, ELLIPSOID.subdivided(), ELLIPSOID.subdivided().subdivided()])
def test_rays_find_the_ellipsoid(surface):
    _, alpha, normals = Scene().trace(CAMERA.to_world, fine=1)
    sight, inside = sight_of(surface, CAMERA, pixel_centres(np.arange(128**2), 128)), alpha.ravel() > 0
    assert np.count_nonzero((sight.distance > 0) != inside) <= 2
    assert np.quantile(np.abs(sight.normal - normals.reshape(-1, 3))[inside], 0.99) < 1e-3
    assert sight.escapes[sight.distance > 0].all()


def test_a_footprint_is_how_the_reflection_changes_across_a_pixel():
    pixels = np.random.default_rng(0).uniform(40, 88, (100, 2))
    patch = sight_of(ELLIPSOID, CAMERA, pixels).patch
    for axis, step in enumerate(0.2 * np.eye(2)):
        ahead, behind = (sight_of(ELLIPSOID, CAMERA, pixels + shift).reflected for shift in (step, -step))
        np.testing.assert_allclose(patch[:, 3 + 3 * axis : 6 + 3 * axis], (ahead - behind) / 0.4, atol=3e-4)


def test_reflections_between_two_balls_do_not_escape():
    centres = np.array([[0, 0.55, 0], [0, -0.55, 0]])
    balls = spline_of(np.linalg.norm(POINTS[..., None, :] - centres, axis=-1).min(-1) - 0.4)
    sight = sight_of(balls, CAMERA, pixel_centres(np.arange(128**2), 128))
    sight = sight[np.flatnonzero(sight.distance > 0)]
    to_other = centres[(sight.point[:, 1] > 0).astype(int)] - sight.point
    ahead, miss = (to_other * sight.reflected).sum(1), np.linalg.norm(np.cross(to_other, sight.reflected), axis=1)
    blocked = (ahead > 0) & (miss < 0.4)
    assert blocked.sum() > 50 and (blocked == ~sight.escapes)[np.abs(miss - 0.4) > 0.02].all()


def test_reflections_end_on_near_walls_and_spread_as_their_neighbours_do():
    pixels = np.random.default_rng(0).uniform(40, 88, (200, 2))
    far, near = (sight_of(ELLIPSOID, CAMERA, pixels, nearness) for nearness in (0, 0.25))
    np.testing.assert_allclose(normalised(4 * near.reflected - near.point), far.reflected, atol=1e-5)
    ahead, behind = (sight_of(ELLIPSOID, CAMERA, np.add(pixels, [dx, 0]), 0.25).reflected for dx in (0.5, -0.5))
    np.testing.assert_allclose(near.patch[:, 3:6], ahead - behind, atol=3e-4)


@pytest.mark.parametrize(
    ("kind", "moving"), [*product(["reflection", "outline"], ["shape", *range(7)]), ("reflection", NEARNESS)]
)
def test_jacobians_match_finite_differences(kind, moving):
    rng, rig, rows = np.random.default_rng(0), rig_of([CAMERA]), Rows.blank(200)
    atlas = (cubemap.node_directions(64) @ rng.normal(size=(3, 1))).repeat(4, -1).astype(np.float32)
    if kind == "reflection":
        pixels = rng.uniform(38, 90, (200, 2)).astype(np.float32)
        distances, slopes = sight_of(ELLIPSOID, CAMERA, pixels).distance.copy(), np.empty((200, 3), np.float32)
        walls, scales = FAR + np.float32(0.2), np.ones(200, np.float32)
        reflection_rows(0, 200, ELLIPSOID.field, walls, rig, pixels, distances, scales, atlas, rows.jacobian, slopes)
    else:
        alpha = Scene().trace(CAMERA.to_world)[1]
        pixels = pixel_centres(np.resize(np.flatnonzero((alpha > 0.1) & (alpha < 0.9)), 200), 128)
        outline_rows(0, 200, ELLIPSOID.field, rig, pixels, rows.jacobian, rows.residual)
    shape = (moving == "shape") * 0.2 * np.sin(POINTS @ [3, 1, -2]).astype(np.float32)
    camera = np.array([moving == term for term in range(8)], float)

    def predicted(amount):
        surface = replace(ELLIPSOID, coefficients=ELLIPSOID.coefficients + np.float32(amount) * shape)
        (moved,) = Poses([CAMERA], amount * camera[None, :6], amount * camera[6]).cameras()
        if kind == "reflection":
            return cubemap.sample(atlas, sight_of(surface, moved, pixels, 0.2 + amount * camera[NEARNESS]).reflected)[
                :, 3
            ]
        scratch = Rows.blank(200)
        outline_rows(0, 200, surface.field, rig_of([moved]), pixels, scratch.jacobian, scratch.residual)
        return -scratch.residual

    support = np.ravel_multi_index(np.indices((4, 4, 4)).reshape(3, -1), shape.shape)
    analytic = (rows.shape * shape.ravel()[rows.first[:, None] + support]).sum(1) + rows.camera @ camera
    numeric = (predicted(3e-3) - predicted(-3e-3)) / 6e-3
    assert np.abs(analytic - numeric).mean() < 0.02 * np.abs(numeric).mean()


def test_the_skyline_solves_like_a_dense_matrix():
    rng = np.random.default_rng(0)
    skyline = Skyline.narrowest(np.abs(ELLIPSOID.coefficients) < 0.03)
    nodes = np.argwhere(skyline.unknown >= 0)[np.argsort(skyline.unknown[skyline.unknown >= 0])]
    lower = np.tril(rng.normal(size=(len(nodes),) * 2) * (np.abs(nodes[:, None] - nodes).max(-1) <= 3))
    matrix, entries = lower + np.tril(lower, -1).T + 40 * np.eye(len(nodes)), np.zeros(skyline.size, np.float32)
    rows, columns = np.nonzero(np.tril(matrix))
    entries[skyline.column_offsets[columns] + PANEL * rows] = matrix[rows, columns]
    indefinite = entries.copy()
    indefinite[skyline.column_offsets[PANEL] + PANEL * PANEL] = -1
    with pytest.raises(np.linalg.LinAlgError):  # and no thread is left waiting for that panel
        skyline.factorise(indefinite, 0)
    factor, right = skyline.factorise(entries, 0), normalised(rng.normal(size=(len(nodes), 3)))
    assert len(factor.panels) > 3 and skyline.size < 0.6 * matrix.size
    np.testing.assert_allclose(factor.backward(factor.forward(right)), np.linalg.solve(matrix, right), atol=1e-6)


def test_a_step_moves_the_surface_but_makes_no_new_piece():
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
