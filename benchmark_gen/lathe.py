"""Solids of revolution: the benchmark's own meshes."""

import numpy as np

SEGMENTS = 192  # around the axis; the outline is then within 0.05 pixels of round at 800 pixels
REFINEMENTS = 4  # subdivisions of the profile; each halves its edges


def lathe(profile: np.ndarray, axis: str) -> tuple[np.ndarray, np.ndarray]:
    """Vertices and outward triangles of the closed surface that (n, 2) radii and heights sweep about an axis."""
    curve = _smoothed(profile)
    if (curve[1:, 0] + curve[:-1, 0]) @ np.diff(curve[:, 1]) < 0:  # listed from the top down
        curve = curve[::-1]
    radius, height = curve[1:-1].T[:, :, None]
    angles = np.arange(SEGMENTS) * 2 * np.pi / SEGMENTS
    rings = np.stack(np.broadcast_arrays(radius * np.cos(angles), radius * np.sin(angles), height), -1)
    vertices = np.vstack([[0, 0, curve[0, 1]], rings.reshape(-1, 3), [0, 0, curve[-1, 1]]])

    # Each pole is indexed as a ring of one repeated vertex, and its degenerate triangles are dropped.
    grid = np.arange(1 - SEGMENTS, len(vertices) + SEGMENTS - 1).clip(0, len(vertices) - 1).reshape(-1, SEGMENTS)
    beside = np.roll(grid, -1, 1)
    lower = np.stack([grid[:-1], beside[:-1], beside[1:]], -1)[1:]
    upper = np.stack([grid[:-1], beside[1:], grid[1:]], -1)[:-1]
    return np.roll(vertices, "ZXY".index(axis), 1), np.vstack([lower, upper]).reshape(-1, 3)


def _smoothed(profile: np.ndarray) -> np.ndarray:
    """The cubic B-spline of the control points, by subdivision. Points in a line give a straight run."""
    for _ in range(REFINEMENTS):
        finer = np.empty((2 * len(profile) - 1, 2))
        finer[::2] = profile
        finer[1::2] = (profile[:-1] + profile[1:]) / 2
        finer[2:-2:2] = (profile[:-2] + 6 * profile[1:-1] + profile[2:]) / 8
        profile = finer
    return profile
