"""The measures themselves, on arrays. `docs/evaluation.md` states the protocol."""

from collections.abc import Callable

import numpy as np
from skimage.metrics import structural_similarity

from ..formats.colour import LUMINANCE
from ..formats.errors import PanoLessError
from ..formats.sphere import equirect_directions, solid_angles
from ..formats.sunlight import find_sunlight

Figures = dict[str, float]
# Two 8-bit images and (H, W) weights to their weighted LPIPS.
Perceptual = Callable[[np.ndarray, np.ndarray, np.ndarray], float]

MAX_PSNR = 100.0  # dB: what equal images score, since JSON has no infinity
SSIM_SIGMA = 1.5  # pixels: the Gaussian window of Wang et al.
SSIM_RADIUS = 5  # pixels: that window is 11 x 11
SMALLEST_SIDE = 16  # pixels: LPIPS halves an image four times
NORMAL_THRESHOLDS = (5.0, 11.25, 22.5)  # degrees: the usual ones in normal estimation
HOLE_DEGREES = 90.0  # the cost of a pixel without a normal: what a random guess costs on average
IRRADIANCE_ROWS = 8  # of the grid of surface normals; irradiance has no finer detail
DARKEST = 0.01  # of the true map's mean: added before a logarithm, so that noise in black does not count
WELL_EXPOSED = (0.02, 0.8)  # linear values that an 8-bit frame records without much rounding or any clipping


def image_figures(
    image: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None, perceptual: Perceptual | None = None
) -> Figures:
    """PSNR, SSIM, L1 and perhaps LPIPS of (H, W, 3) 8-bit images, as means under (H, W) `weights`.

    Pixels of zero weight are set to the truth, so that SSIM's and LPIPS's windows do not pick up their errors."""
    weights = np.ones(truth.shape[:2], np.float32) if weights is None else weights
    image = np.where(weights[..., None] > 0, image, truth)
    first, second = image / np.float32(255), truth / np.float32(255)
    squared = np.average(np.square(first - second).mean(-1, float), weights=weights)
    figures = {"psnr": float(-10 * np.log10(max(squared, 10 ** (-MAX_PSNR / 10))))}
    inner = np.s_[SSIM_RADIUS:-SSIM_RADIUS, SSIM_RADIUS:-SSIM_RADIUS]
    if weights[inner].any():
        figures["ssim"] = float(np.average(_similarity(first, second)[inner], weights=weights[inner]))
    if perceptual:
        figures["lpips"] = perceptual(image, truth, weights)
    return figures | {"l1": float(np.average(np.abs(first - second).mean(-1, float), weights=weights))}


def _similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    window = {"gaussian_weights": True, "sigma": SSIM_SIGMA, "use_sample_covariance": False}
    return structural_similarity(first, second, data_range=1, channel_axis=2, full=True, **window)[1].mean(-1, float)


def angles_between(normals: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Degrees between (..., 3) vectors of any length. The arctangent stays exact where the arccosine rounds to zero."""
    angles = np.arctan2(np.linalg.norm(np.cross(normals, truth), axis=-1), (normals * truth).sum(-1))
    return np.where(normals.any(-1), np.degrees(angles), HOLE_DEGREES).astype(np.float32)


def normal_figures(angles: np.ndarray) -> Figures:
    figures = {"mean": angles.mean(dtype=float), "median": np.median(angles)}
    figures["rmse"] = np.sqrt(np.square(angles).mean(dtype=float))
    figures |= {f"under_{limit:g}": (angles < limit).mean() for limit in NORMAL_THRESHOLDS}
    return {name: float(value) for name, value in figures.items()}


def irradiance(environment: np.ndarray) -> np.ndarray:
    """The light that a matte surface receives from a linear map, for a small equirectangular grid of normals."""
    height = len(environment)
    rays = equirect_directions(height).reshape(-1, 3)
    light = (environment * solid_angles(height)[..., None]).reshape(-1, 3).astype(np.float32)
    return np.stack([(normals @ rays.T).clip(0) @ light for normals in equirect_directions(IRRADIANCE_ROWS)])


def lighting_figures(environment: np.ndarray, truth: np.ndarray, where: np.ndarray) -> Figures:
    """Errors in unclipped linear light, of the directions in the mask `where`."""
    weights = solid_angles(len(truth)) * where
    floor = DARKEST * np.average(truth @ LUMINANCE, weights=weights)
    if not floor > 0:
        return {}
    lit, truly_lit = (irradiance(one * where[..., None]) for one in (environment, truth))
    shares = solid_angles(IRRADIANCE_ROWS)[..., None]
    stops = np.log2((environment + floor) / (truth + floor))
    figures = {
        "irradiance_error": float((np.abs(lit - truly_lit) * shares).sum() / (truly_lit * shares).sum()),
        "rms_stops": float(np.sqrt(np.average(np.square(stops).mean(-1), weights=weights))),
    }
    try:
        found, true = (find_sunlight(one, where).direction for one in (environment, truth))
    except PanoLessError:  # one of the maps has no light that stands out
        return figures
    return figures | {"key_light_degrees": float(angles_between(found, true))}


def mask_figures(trusted: np.ndarray | None, seen: np.ndarray | None) -> Figures:
    """How much of the sphere a method trusts and the capture shows, and how well the two agree."""
    sphere = np.True_
    parts_of_wholes = {
        "trusted": (trusted, sphere),
        "seen": (seen, sphere),
        "precision": (seen, trusted),
        "recall": (trusted, seen),
    }
    return {
        name: float(np.average(part, weights=solid_angles(len(part)) * whole))
        for name, (part, whole) in parts_of_wholes.items()
        if part is not None and whole is not None and whole.any()
    }


def matching_gain(environment: np.ndarray, truth: np.ndarray, where: np.ndarray) -> np.ndarray:
    """The factor per channel that takes a map to the truth: the median ratio over well-exposed texels."""
    usable = where & (truth.min(-1) > WELL_EXPOSED[0]) & (truth.max(-1) < WELL_EXPOSED[1]) & (environment.min(-1) > 0)
    if not usable.any():
        raise PanoLessError("No seen direction is well exposed in both maps, so their gains cannot be matched.")
    return np.median(truth[usable] / environment[usable], axis=0)
