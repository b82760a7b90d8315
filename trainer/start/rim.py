"""Finding the flat rim that all of a plate's outlines graze."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
from scipy import ndimage
from scipy.optimize import least_squares

from ...formats.sphere import unit
from .plate import BEVEL, SECTORS, Plate, radius_at

SCOUTING = 8  # the rough fit takes one in so many outline points
PLANAR = 0.02  # object radii by which the outlines may miss one flat rim
SHARP = 0.05  # miss over the views' mean of 1 - cosine: a quarter of the edge's radius, so a ball has 0.25
THICKNESSES = (0.04, 0.3)  # object radii; the spline cannot hold a thinner plate
KNOTS = np.array([-9, -0.5, -0.3, -0.15, -0.05, 0.05, 0.15, 0.3, 0.5])  # overhangs between which the edge is straight
REWEIGHTINGS = 6


@dataclass(frozen=True)
class _Section:
    """Where the outlines' rays cross a plane, and the rim that they draw on it."""

    plate: Plate
    hits: np.ndarray  # (N, 2)
    sectors: scipy.sparse.csr_array  # (N, SECTORS), interpolates the radii at each hit
    facing: np.ndarray  # (N,), the cosine between the radius and the rim's normal
    overhang: np.ndarray  # (N,), the tangent of the angle by which the camera sees round the edge

    @property
    def miss(self) -> np.ndarray:
        return (np.hypot(*self.hits.T) - self.sectors @ self.plate.radii) * self.facing


def find_plate(origins: np.ndarray, rays: np.ndarray, noise: float = 0.0) -> Plate | None:
    """The flat rim that the outline's rays all graze, if there is one. Any shape would miss them by about `noise`."""
    towards = unit(unit(origins).mean(0))
    across = np.linalg.svd(towards[None])[2][1:]

    def plane(unknowns: np.ndarray) -> Plate:
        normal = unit(towards + unknowns[:2] @ across)
        return Plate(unknowns[2] * normal, _axes(normal, across[1]), np.empty(0))

    def misses(unknowns: np.ndarray) -> np.ndarray:
        cut = _section(plane(unknowns), origins[::SCOUTING], rays[::SCOUTING])
        return cut.miss * np.where((cut.overhang < 0) | (cut.miss < 0), 1, 0.1)  # the side wall may widen the outline

    rough = least_squares(misses, np.zeros(3), loss="soft_l1", f_scale=0.003, x_scale=0.1, max_nfev=25).x
    cut = _section(plane(rough), origins, rays)
    if np.quantile(np.abs(cut.miss[cut.overhang < 0]), 0.9) > PLANAR:
        return None
    for _ in range(2):
        cut = _section(_levelled(cut), origins, rays)
    side = cut.overhang > 0.15
    thickness = float(np.clip(np.median(cut.miss[side] / cut.overhang[side]) if side.any() else 0, *THICKNESSES))
    centre = cut.plate.centre + BEVEL * cut.plate.axes[:, 2]
    miss = float(np.median(np.abs(cut.miss)))
    is_sharp = bool(miss < np.hypot(noise, SHARP * (1 - unit(origins) @ towards).mean()))
    return replace(cut.plate, centre=centre, thickness=thickness + 2 * BEVEL, miss=miss, is_sharp=is_sharp)


def _axes(normal: np.ndarray, up: np.ndarray) -> np.ndarray:
    first = unit(np.cross(up, normal))
    return np.column_stack([first, np.cross(normal, first), normal])


def _section(plate: Plate, origins: np.ndarray, rays: np.ndarray) -> _Section:
    points, directions = plate.local(origins), rays @ plate.axes
    slopes = directions[:, :2] / directions[:, 2:].clip(max=-0.05)
    hits = points[:, :2] - slopes * points[:, 2:]
    angles, radii = np.arctan2(hits[:, 1], hits[:, 0]), np.hypot(*hits.T)
    outwards = unit(hits)
    first, share = np.divmod((angles + np.pi) * SECTORS / (2 * np.pi) - 0.5, 1)
    parts = np.stack([1 - share, share], 1).ravel(), ((first[:, None] + [0, 1]) % SECTORS).astype(int).ravel()
    sectors = scipy.sparse.csr_array((*parts, 2 * np.arange(len(hits) + 1)), shape=(len(hits), SECTORS))

    def rim(normals: np.ndarray) -> np.ndarray:
        weights = np.where((slopes * normals).sum(1) < 0, 1, 1e-3)
        totals, mass = (weights * radii) @ sectors, weights @ sectors
        return np.interp(np.arange(SECTORS), np.flatnonzero(mass), totals[mass > 0] / mass[mass > 0], period=SECTORS)

    flare = ndimage.gaussian_filter1d(np.log(rim(outwards)), 1.5, order=1, mode="wrap") * SECTORS / (2 * np.pi)
    normals = unit(outwards - radius_at(flare, angles)[:, None] * outwards[:, ::-1] * [-1, 1])
    facing, overhang = ((normals * one).sum(1) for one in (outwards, slopes))
    return _Section(replace(plate, radii=rim(normals)), hits, sectors, facing, overhang)


def _levelled(cut: _Section) -> Plate:
    """The plane, tilted until the edge has one profile all the way round.

    A bevel or a side wall moves the outline as the camera sees round it. Unless the views lie evenly about the normal,
    that passes for a tilt, and the map turns by twice as much."""
    profile = (cut.overhang[:, None] - KNOTS).clip(0)
    columns = cut.hits * cut.overhang[:, None], profile, cut.sectors * cut.facing[:, None]
    design = scipy.sparse.hstack([scipy.sparse.csr_array(part) for part in columns], "csr")
    miss = cut.miss
    weights = np.ones(len(miss))
    for _ in range(REWEIGHTINGS):
        weighted = design.T * weights
        solution = np.linalg.solve((weighted @ design).toarray() + 1e-6 * np.eye(design.shape[1]), weighted @ miss)
        errors = np.abs(miss - design @ solution)
        weights = 1 / (1 + (errors / (2 * np.median(errors) + 1e-9)) ** 2)
    axes = cut.plate.axes
    return replace(cut.plate, axes=_axes(unit(axes @ [*solution[:2], 1]), axes[:, 1]))
