"""Whether the aligned object is a mirror of one world at all, and if not, what the likely cause is."""

from dataclasses import dataclass

import numpy as np

from ...formats.contact_sheet import edge_share, show_masks
from ..align.estimate import Estimate
from ..align.observations import draw_samples
from ..capture.frame import Frame, pixel_span
from ..capture.overlay import tiles_of
from .consistency import SIDE, cells_of, judge, pair_errors, voxels_of

SAMPLES = 160_000
VOXEL_PIXELS = 4.0  # across a voxel, at least
BELIEVED = (0.1, 0.3)  # shares of the surface that mirror: nothing is trusted, and the directions decide for themselves
BELIEVED_DESPITE_OUTLINES = (0.5, 0.8)
STRAY_OUTLINE = 0.015  # object radii; masks that are merely rough miss by less
LEAST_TELLING = 0.25  # share of the surface; where less tells the accounts apart, the evidence counts for less
LEAST_EDGES = 0.4  # share of the outlines on an edge; chance gives 0.2, and a mirror on a table 0.65
MATTE = 0.6  # share of the surface


@dataclass(frozen=True)
class Verdict:
    mirroring: float  # share of the surface that is clearly a mirror
    matte: float  # share that is clearly not
    outline_error: float  # object radii

    @property
    def is_matte(self) -> bool:
        return self.matte > MATTE and self.mirroring < BELIEVED[0]

    @property
    def belief(self) -> float:
        """The factor on the visibility."""
        shares = BELIEVED_DESPITE_OUTLINES if self.outline_error > STRAY_OUTLINE else BELIEVED
        return float(np.interp(self.mirroring, shares, (0, 1)))

    def complaint(self, frames: list[Frame]) -> str | None:
        """Wrong masks can cause any failure, so each message shows them."""
        if self.belief == 1:
            return None
        outcome = "No direction is marked as trusted." if self.belief <= 0.5 else "Visibility is lowered."
        opaque = [frame for frame in frames if frame.backdrop]
        if opaque and np.median([edge_share(*tile) for tile in tiles_of(opaque)]) < LEAST_EDGES:
            cause = "The masks are probably wrong: their outlines follow no edge in the frames."
            advice = "Correct them, or if PanoLess found them, give a box around the object with --box."
        elif self.is_matte:
            cause = "The object looks matte: its colours stay in place as the camera moves."
            advice = "Film something that shows clear reflections, such as chrome, glass or glossy paint."
        elif self.outline_error > STRAY_OUTLINE:
            cause = "No one shape fits the outlines, and the views disagree about the surroundings."
            advice = "Check that each mask and pose belongs to its frame, and that the lens is right."
        else:
            cause = "The views disagree about the surroundings."
            advice = (
                "Check that the masks hold all of the object and nothing else, then the poses and the lens, and that "
                "the surroundings are still, have some contrast and are far from the object; a wider arc helps too."
            )
        return f"{cause} {outcome} {advice} {show_masks(tiles_of(frames))}"


def examine(estimate: Estimate, rng: np.random.Generator) -> Verdict:
    """A map can be fitted to anything, so the accounts are tested on pairs of pixels from views that are far apart."""
    scene = estimate.scene
    samples, light = draw_samples(scene.frames, SAMPLES, rng).clean(scene.frames, 2 * estimate.mask_error)
    hits = scene.cast(samples)
    outline_error = estimate.mask_error * pixel_span(scene.frames)
    if not hits.escapes.any():
        return Verdict(0, 0, outline_error)
    usable = np.flatnonzero(hits.escapes & (hits.footprint <= 2 * np.median(hits.footprint[hits.escapes])))
    hits, light, views = hits.take(usable), light[usable], samples.views[usable]
    toe = np.median(light / scene.material.reflectance) + 1e-12  # errors are relative to the diffuse light too
    values = np.log(scene.material.incoming(light, hits.normal, hits.cosine).sum(1) + toe)
    voxels = voxels_of(hits.point * min(1, SIDE / (VOXEL_PIXELS * pixel_span(scene.frames))))
    cells = cells_of(hits.direction, float(np.median(hits.footprint)))
    as_matte, as_mirror = (pair_errors(keys, values, views) for keys in (voxels, cells))
    may_mirror = ~judge(voxels, as_mirror, as_matte).near_matte()[voxels]  # these are paired again among themselves
    as_mirror[may_mirror] = pair_errors(cells[may_mirror], values[may_mirror], views[may_mirror])
    found = judge(voxels, as_mirror, as_matte)
    total = max(found.pixels @ found.is_telling, LEAST_TELLING * len(voxels))
    mirroring, matte = (float(found.pixels @ kind / total) for kind in (found.is_mirror, found.is_matte))
    return Verdict(mirroring, 1 - mirroring if scene.material.is_diffuse else matte, outline_error)
