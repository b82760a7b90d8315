"""What the stages leave, as a result: maps in their stored layouts, everything in the world's frame, and the report."""

from dataclasses import asdict

import numpy as np

from ...formats import result as names
from ...formats.clipped_light import remark_on
from ...formats.sphere import solid_angles
from ..capture.loading import BallCapture, Capture
from ..capture.placement import Placement
from ..fuse.fill import filled_by_blur
from ..lights.sun import with_sun
from ..model import cubemap
from ..routes.stages import Outcome
from ..settings import MAP_HEIGHTS, Settings
from .progress import Progress
from .result import Result, cube_image, head_on_colours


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
    inverse_depth = float(np.median(outcome.reflector.surroundings.shell))
    cameras = [(frame.name, placement.to_world(frame.whole_camera)) for frame in outcome.frames]
    cameras = capture.cameras if isinstance(capture, BallCapture) else cameras
    report = {
        "format_version": names.FORMAT_VERSION,
        "settings": asdict(settings) | {"map_height": height},
        "frames": {"used": len(cameras)} | {key: getattr(capture, key, []) for key in ("missing", "empty")},
        "ball": capture.findings if isinstance(capture, BallCapture) else None,
        "object": {"centre": placement.centre.tolist(), "radius": placement.radius},
        "surroundings": {
            "distance": placement.radius / inverse_depth if inverse_depth > 0 else None,
            "backdrop": outcome.has_backdrop,
        },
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
        cube=cube_image(atlas, height // 2),
        cameras=cameras,
        reflector=outcome.reflector.transformed(placement.radius, placement.centre),
        surfel_colours=head_on_colours(outcome.reflector, atlas),
        report=report,
    )
