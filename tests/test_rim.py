"""A plate's rim from the rays that graze it."""

import numpy as np
import pytest
from analytic import TILT, normalised, pose
from panoless.trainer.start.rim import find_plate
from scipy.spatial import ConvexHull


def grazing_rays(points, rng, span=35):
    """From a plus sign of cameras, through the outline of the convex hull of some points."""
    origins, rays = [], []
    for angle in np.linspace(-span, span, 15):
        for to_world in (pose(angle, 0), pose(0, angle)):
            local = (points - to_world[:3, 3]) @ to_world[:3, :3]
            corners = (local / -local[:, 2:])[ConvexHull(local[:, :2] / local[:, 2:]).vertices]
            lengths = np.linalg.norm(np.roll(corners, -1, 0) - corners, axis=1)
            edges, shares = rng.choice(len(corners), 200, p=lengths / lengths.sum()), rng.random((200, 1))
            on_outline = (1 - shares) * corners[edges] + shares * np.roll(corners, -1, 0)[edges]
            rays.append(normalised(on_outline @ to_world[:3, :3].T))
            origins.append(np.tile(to_world[:3, 3], (200, 1)))
    return np.concatenate(origins), np.concatenate(rays)


@pytest.mark.parametrize("bevel", [0.01, 0.025])
def test_a_bevel_does_not_pass_for_a_tilt(bevel):
    rng, turns = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 120, endpoint=False)
    ring = np.sign([np.cos(turns), np.sin(turns)]) * np.abs([np.cos(turns), np.sin(turns)]) ** 0.3 * [[0.5], [0.75]]
    core = np.vstack([np.column_stack([np.full(len(turns), x), *ring]) for x in (-0.02, 0.02)])
    points = (core[:, None] + bevel * normalised(rng.normal(size=(150, 3)))).reshape(-1, 3) @ TILT.T
    plate = find_plate(*grazing_rays(points, rng))
    assert np.degrees(np.linalg.norm(np.cross(plate.axes[:, 2], TILT[:, 0]))) < 0.08 and plate.is_sharp


def test_a_ball_has_no_flat_rim_and_over_a_narrow_arc_no_sharp_one():
    rng = np.random.default_rng(0)
    ball = 0.8 * normalised(rng.normal(size=(5000, 3)))
    assert find_plate(*grazing_rays(ball, rng)) is None
    assert not find_plate(*grazing_rays(ball, rng, span=15)).is_sharp
