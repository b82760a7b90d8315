"""Whether the aligned object is a mirror of one distant world at all, and if not, what the likely cause is.

A map can be fitted to anything. So a map made from half of the views must predict the other half, and do so much
better than the rival account, in which each piece of the surface simply has a colour of its own.
"""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from ..capture.frame import Frame, pixel_span, well_lit
from ..capture.overlay import edge_share, show_masks, tiles_of
from ..fuse.radiance import solve_map, typical_radiance
from ..fuse.reflections import Reflections, measure_frames
from ..model import cubemap
from ..model.footprints import reflected_light
from ..model.reflector import Reflector

VIEWS, PIXELS, MAP_SIZE = 24, 400_000, 64
MARGIN = 0.35  # the map's squared error must be less than this share of the rival's
BELIEVED = (0.1, 0.3)  # shares of the surface that mirror: nothing is trusted, and the directions decide for themselves
BELIEVED_DESPITE_OUTLINES = (0.5, 0.8)
STRAY_OUTLINE = 0.015  # object radii; masks that are merely rough miss by less
FAINT = 0.02  # relative error below which both accounts are as good as right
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
        return float(
            np.interp(
                self.mirroring, BELIEVED_DESPITE_OUTLINES if self.outline_error > STRAY_OUTLINE else BELIEVED, (0, 1)
            )
        )

    def complaint(self, frames: list[Frame]) -> str | None:
        """Any failure may be the masks' doing, so each one shows them."""
        if self.belief == 1:
            return None
        outcome = "No direction is marked as trusted." if self.belief <= 0.5 else "Visibility is lowered."
        if edge_share(frames) < LEAST_EDGES:
            cause = "The masks are probably wrong: their outlines follow no edge in the frames."
            advice = "Correct them, or if PanoLess found them, give a box around the object with --box."
        elif self.is_matte:
            cause = "The object looks matte: its colours stay in place as the camera moves."
            advice = "Film something that shows clear reflections, such as chrome, glass or glossy paint."
        elif self.outline_error > STRAY_OUTLINE:
            cause = "No one shape fits the outlines, and the views disagree about the surroundings."
            advice = (
                "Check that each mask and pose belongs to its frame, and that the lens and its distortion are right."
            )
        else:
            cause = "The views disagree about the surroundings."
            advice = (
                "Check that the masks hold all of the object and nothing else, then the poses and the lens, and that "
                "the surroundings are still, have some contrast and are far from the object; a wider arc helps too."
            )
        return f"{cause} {outcome} {advice} {show_masks(tiles_of(frames))}"


def examine(reflector: Reflector, frames: list[Frame], rim: float, outline_pixels: float, diffuse: bool) -> Verdict:
    """`diffuse` says that the surfels already hold a colour of their own, which the pixels are judged without."""
    mirroring, matte = _shares(reflector, frames, rim)
    return Verdict(mirroring, 1 - mirroring if diffuse else matte, outline_pixels * pixel_span(frames))


def _shares(reflector: Reflector, frames: list[Frame], rim: float) -> tuple[float, float]:
    lit = list(compress(frames, well_lit([frame.gain for frame in frames])))
    lit = [lit[index] for index in np.unique(np.linspace(0, len(lit) - 1, VIEWS).astype(int))]
    views = measure_frames(reflector, lit, rim, PIXELS)
    if min(sum(len(view.trust) for view in views[half::2]) for half in range(2)) < 500:
        return 0, 0
    surfels = reflector.surfels  # errors are relative to the whole pixel, its diffuse part included
    toe = typical_radiance(views) + float((surfels.diffuse / surfels.reflectance).sum(1).mean())
    tests = [_errors(views[half::2], views[1 - half :: 2], toe) for half in range(2)]
    pieces, by_map, by_colour = map(np.concatenate, zip(*tests, strict=True))
    if len(pieces) < 100:
        return 0, 0
    noise = np.median(np.diff(by_map) ** 2)  # of one pixel: most of what changes from one to the next
    _, pieces, counts = np.unique(pieces, return_inverse=True, return_counts=True)
    by_map, by_colour = ((np.bincount(pieces, errors**2) / counts - noise).clip(0) for errors in (by_map, by_colour))
    telling = counts * (np.maximum(by_map, by_colour) > noise + FAINT**2)
    total = max(telling.sum(), LEAST_TELLING * counts.sum())
    return float(telling @ (by_map < MARGIN * by_colour) / total), float(
        telling @ (by_colour < MARGIN * by_map) / total
    )


def _errors(known: list[Reflections], tested: list[Reflections], toe: float) -> tuple[np.ndarray, ...]:
    """Pieces, and both accounts' errors, for the tested pixels whose direction and piece the known views show."""

    def joined(views: list[Reflections]) -> tuple[np.ndarray, ...]:
        table, pieces = np.concatenate([view.table for view in views]), np.concatenate([view.piece for view in views])
        return table[:, :9], np.log(np.concatenate([view.radiance for view in views]).sum(1) + toe), pieces

    (known_patches, known_colours, known_pieces), (patches, colours, pieces) = joined(known), joined(tested)
    hits = cubemap.scatter(known_patches[:, :3], np.ones((len(known_patches), 4)), MAP_SIZE // 4)
    counts, totals = (np.bincount(known_pieces, w, pieces.max() + 1)[pieces] for w in (None, known_colours))
    shared = (cubemap.sample(hits, patches[:, :3])[:, 0] > 2) & (counts > 2)
    predicted = np.log(reflected_light(solve_map(known, MAP_SIZE, 1).atlas, patches[shared]).sum(1) + toe)
    return pieces[shared], colours[shared] - predicted, colours[shared] - totals[shared] / counts[shared]
