"""What the stages leave, as a result: maps in their stored layouts, everything in the world's frame, and the report."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ...formats import result as names
from ...formats.clipped_light import remark_on
from ...formats.sphere import equirect_directions, solid_angles, unit
from ...parallel import each
from ..capture.loading import BallCapture, Capture
from ..capture.placement import Placement
from ..fuse.fill import filled_by_blur
from ..lights.sun import with_sun
from ..model import cubemap
from ..model.depths import FARTHEST
from ..model.surroundings import ON_GROUND, Surroundings
from ..routes.stages import Outcome
from ..settings import MAP_HEIGHTS, Settings
from .progress import Progress
from .result import Result, cube_image, head_on_colours

BAND = 64  # rows of the distance map that are found at a time


def assemble(
    outcome: Outcome, capture: Capture | BallCapture, placement: Placement, settings: Settings, progress: Progress
) -> Result:
    atlas = filled_by_blur(outcome.atlas, outcome.visibility) if settings.fill == "blur" else outcome.atlas
    atlas = with_sun(atlas, outcome.sun) if outcome.sun else atlas
    height = settings.map_height or max(2 * (atlas.shape[1] - 1), MAP_HEIGHTS[0])
    both = cubemap.to_equirect(np.concatenate([atlas[..., :3], outcome.visibility[..., :1]], -1), height)
    visibility = both[..., 3].clip(0, 1)
    clipped = np.zeros_like(visibility)
    if outcome.clipped.any():
        clipped = cubemap.to_equirect(outcome.clipped, height)[..., 0].clip(0, 1)
    trusted = solid_angles(height) * (visibility > 0.5) / (4 * np.pi)
    cameras = [(frame.name, placement.to_world(frame.whole_camera)) for frame in outcome.frames]
    cameras = outcome.stills or cameras
    report = {
        "format_version": names.FORMAT_VERSION,
        "settings": asdict(settings) | {"map_height": height},
        "frames": {"used": len(cameras)} | {key: getattr(capture, key, []) for key in ("missing", "empty")},
        "ball": _findings(capture, outcome) if isinstance(capture, BallCapture) else None,
        "object": {"centre": placement.centre.tolist(), "radius": placement.radius},
        "surroundings": _surroundings(outcome, placement),
        "coverage": float(trusted.sum()),
        "clipped": float((trusted * clipped).sum()),
        "sun": outcome.sun and outcome.sun.summary(),
        "material": {
            "reflectance": outcome.material.reflectance.astype(float).round(3).tolist(),
            "source": outcome.material.source,
            "diffuse": outcome.material.is_diffuse,
        },
        "residuals": outcome.residuals,
        "timings": dict(progress.timings),
        "warnings": progress.warnings,
    }
    if remark := remark_on(report):
        (progress.warn if remark.is_warning else progress.note)(remark.text)
    return Result(
        environment=np.ascontiguousarray(both[..., :3]),
        visibility=visibility,
        clipped=clipped,
        distance=_distances(outcome.reflector.surroundings, placement.radius, height),
        cube=cube_image(atlas, height // 2),
        cameras=cameras,
        reflector=outcome.reflector.transformed(placement.radius, placement.centre),
        surfel_colours=head_on_colours(outcome.reflector, atlas),
        report=report,
    )


def _findings(capture: BallCapture, outcome: Outcome) -> dict[str, Any]:
    return capture.findings | ({"up": "ground"} if outcome.reflector.surroundings.ground.any() else {})


def _surroundings(outcome: Outcome, placement: Placement) -> dict[str, Any]:
    around = outcome.reflector.surroundings
    inverse_depth = float(np.median(around.shell))
    ground = None
    if (around.layout == ON_GROUND).any():
        foot = placement.centre + placement.radius * around.ground / (around.ground @ around.ground)
        ground = {"point": foot.tolist(), "normal": (-unit(around.ground)).tolist()}
    return {
        "distance": placement.radius / inverse_depth if inverse_depth > 0 else None,
        "backdrop": outcome.has_backdrop,
        "ground": ground,
        "props": bool(around.reach[0]),
        "photographer": outcome.frames[0].crew is not None,
    }


def _distances(around: Surroundings, radius: float, height: int) -> np.ndarray:
    def band(top: int) -> np.ndarray:
        inverse_depths = around.inverse_depths(equirect_directions(height, slice(top, top + BAND)))
        return radius / inverse_depths.clip(FARTHEST) * (inverse_depths > FARTHEST)

    if not (around.shell.any() or around.layout.any()):
        return np.zeros((height, 2 * height), np.float32)
    return np.concatenate(each(band, range(0, height, BAND)), dtype=np.float32)
