"""How directions are laid out in images. The world is Blender's: Z up. Row 0 is on top."""

import numpy as np

# Forward, right and down of each face of a stored cubemap, as a camera at the centre sees it.
CUBE_FACES = {
    "+X": [(1, 0, 0), (0, -1, 0), (0, 0, -1)],
    "-X": [(-1, 0, 0), (0, 1, 0), (0, 0, -1)],
    "+Y": [(0, 1, 0), (1, 0, 0), (0, 0, -1)],
    "-Y": [(0, -1, 0), (-1, 0, 0), (0, 0, -1)],
    "+Z": [(0, 0, 1), (0, -1, 0), (1, 0, 0)],
    "-Z": [(0, 0, -1), (0, -1, 0), (-1, 0, 0)],
}


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors along the last axis, scaled to length 1. Zero stays zero."""
    return vectors / np.sqrt(np.einsum("...i,...i->...", vectors, vectors)).clip(1e-20)[..., None]


def nearest_point(origins: np.ndarray, rays: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """The point with the least weighted sum of squared distances to (N, 3) lines along unit `rays`."""
    across = (np.eye(3) - rays[:, :, None] * rays[:, None]) * np.reshape(weights, (-1, 1, 1))
    middle = origins.mean(0)
    return middle + np.linalg.lstsq(across.sum(0), np.einsum("nij,nj->i", across, origins - middle), rcond=None)[0]


def equirect_directions(height: int, rows: slice = slice(None)) -> np.ndarray:
    """The direction of each texel's centre, (height, 2 * height, 3). +X is in the middle, +Y to its left."""
    angles = ((np.arange(2 * height) + 0.5) * np.pi / height).astype(np.float32)
    azimuth = np.pi - angles
    polar = angles[:height][rows, None]
    parts = np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)
    return np.stack(np.broadcast_arrays(*parts), -1)


def equirect_position(directions: np.ndarray, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Row and column of unit directions. Texel centres are at +0.5."""
    x, y, z = np.moveaxis(directions, -1, 0)
    return np.arccos(z.clip(-1, 1)) / np.pi * height, (1 - np.arctan2(y, x) / np.pi) * height


def solid_angles(height: int) -> np.ndarray:
    """Steradians per texel, (height, 2 * height)."""
    bands = -np.diff(np.cos(np.linspace(0, np.pi, height + 1))) * np.pi / height
    return np.broadcast_to(bands[:, None], (height, 2 * height))


def cube_directions(size: int) -> np.ndarray:
    """The direction of each texel's centre in a stored cubemap, (size, 6 * size, 3): `CUBE_FACES` side by side."""
    steps = (np.arange(size) + 0.5) * 2 / size - 1
    axes = np.array(list(CUBE_FACES.values()))
    faces = [forward + steps[None, :, None] * right + steps[:, None, None] * down for forward, right, down in axes]
    return unit(np.hstack(faces)).astype(np.float32)
