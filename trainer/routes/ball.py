"""The route for a chrome ball. Its shape and cameras are known, so only its tint and the map are left to solve."""

from dataclasses import replace

import numpy as np

from ...formats.materials import MATERIALS
from ...formats.sphere import unit
from ...parallel import each
from ..align.estimate import Scene
from ..backdrop.tint import match_backdrop
from ..backdrop.view import DirectView, view_backdrop
from ..capture.frame import Frame
from ..capture.loading import BallCapture
from ..fuse.reflections import Reflections, measure, usable_pixels
from ..lights.sun import infer_sun
from ..model import cubemap
from ..model.material import STEEL_DIP, Material
from ..model.reflector import Reflector
from ..model.surfels import seed_surfels
from ..model.surroundings import FAR, Surroundings, ground_share, sphere
from ..output.progress import Progress
from ..settings import Settings
from ..start.sphere import unit_sphere
from ..survey.levelling import levelled_frames, levelling, turned
from ..survey.resting import find_table, on_table
from .stages import Outcome, fuse

SURFEL_SPACING = 0.04  # radii; they are all alike, and only have to cover the sphere
RIM = 0.012  # radii; nearer the outline, its error and the lens's blur move a reflection by degrees
SHARPENING_PASSES = 2
BAND_PIXELS = 1 << 18  # that are measured at a time
# Around a camera, as the ball sees it: how far the crew and the tripod reach to each side, and above and below.
CREW = np.radians([22.0, 22.0, 60.0])
CREW_WEIGHT = 1e-3  # of a reflection of them, against another position's view of that direction


def fuse_ball(capture: BallCapture, settings: Settings, progress: Progress) -> Outcome:
    rng = np.random.default_rng(settings.seed)
    rims = [max(RIM * one.camera.focal[0] / np.linalg.norm(one.camera.position), 1.5) for one in capture.frames]
    with progress.stage("align"):
        material = replace(Material.named(settings.reflectance or MATERIALS["chrome"]), dip=STEEL_DIP)
        material = material if settings.reflectance else replace(material, source="assumed")
        scene = Scene(capture.frames, unit_sphere(), material, sphere(capture.inverse_depth))
        cameras = capture.cameras
        if table := find_table(scene, max(rims), rng.spawn(1)[0]):
            cameras = [(name, turned(camera, levelling(table.normal))) for name, camera in cameras]
            frames, table = levelled_frames(scene.frames, table)
            scene = on_table(replace(scene, frames=frames, surroundings=FAR), table, max(rims), rng)
        frames, surroundings = scene.frames, scene.surroundings
        if backdrop := view_backdrop(frames, surroundings):
            backdrop, material = match_backdrop(backdrop, scene, min(capture.spans), rng, np.array([STEEL_DIP]))
    with progress.stage("fuse"):
        surfels = seed_surfels(scene.surface, SURFEL_SPACING, material, rng)
        reflector = Reflector(surfels.to(settings.device), scene.surface, surroundings, material.dip)
        views = [_measured(reflector, *given) for given in zip(frames, rims, capture.spans, strict=True)]
        views = _without_crew(views, [frame.camera.position for frame in frames])
        filler = backdrop and _trusted_on_ground(backdrop, surroundings)
        atlas, trust = fuse(views, capture.map_size, SHARPENING_PASSES, filler, settings.fill, progress.advance)
        sun = infer_sun(replace(scene, material=material), atlas, trust.visibility, trust.clipped)
    if trust.complaint:
        progress.warn(trust.complaint)
    reflector = replace(reflector, surfels=surfels)
    residuals = {"disputed_share": trust.disputed}
    return Outcome(
        frames, reflector, atlas, trust.visibility, trust.clipped, material, bool(backdrop), residuals, sun, cameras
    )


def _measured(reflector: Reflector, frame: Frame, rim: float, span: float) -> Reflections:
    """A band of rows at a time, which bounds the memory.

    A part of a ball shows one direction only, so it cannot be judged apart from that. The ball is one voxel."""
    rows = max(BAND_PIXELS // frame.camera.width, 1)

    def band(top: int) -> Reflections:
        part = frame.band(slice(top, top + rows))
        return measure(usable_pixels(reflector, part, rim), part, rim)

    bands = each(band, range(0, frame.camera.height, rows))
    whole = Reflections._make(np.concatenate(f) if np.ndim(f[0]) else f[0] for f in zip(*bands, strict=True))
    return whole._replace(footprint=whole.footprint * np.float32(span), voxel=np.zeros_like(whole.voxel))


def _trusted_on_ground(backdrop: DirectView, around: Surroundings) -> DirectView:
    """From one position the rest's distance is unknown, and so is its place in the map. It only fills gaps."""
    visibility = backdrop.trust.visibility
    is_ground = ground_share(around, cubemap.node_directions(visibility.shape[1] - 1))
    return replace(backdrop, trust=replace(backdrop.trust, visibility=visibility * is_ground[..., None]))


def _without_crew(views: list[Reflections], positions: list[np.ndarray]) -> list[Reflections]:
    """Each view loses weight around its own camera, wherever another camera is farther from that direction."""

    def crowded(directions: np.ndarray, position: np.ndarray) -> np.ndarray:
        """1 on the crew, falling to 0 half as far out again."""
        x, y, z = directions.T
        aside = np.abs(np.angle((x + 1j * y) / complex(*position[:2]))) * np.hypot(x, y)
        above = np.arcsin(z.clip(-1, 1)) - np.arcsin(unit(position)[2])
        return (3 - 2 * np.hypot(aside / CREW[0], np.maximum(above / CREW[1], -above / CREW[2]))).clip(0, 1)

    def weighted(index: int) -> Reflections:
        crowds = np.array([crowded(views[index].direction, position) for position in positions], np.float32)
        factors = np.float32(CREW_WEIGHT) ** (crowds[index] - crowds.min(0))
        return views[index]._replace(weight=views[index].weight * factors)

    return each(weighted, range(len(views))) if len(views) > 1 else views
