"""The searches that Align's small steps cannot make, before its first level and between the others."""

from dataclasses import replace

import numpy as np

from ..align.estimate import Estimate, Observed
from ..align.observations import Samples, draw_backdrop, draw_samples
from ..backdrop.ground import Plane
from ..backdrop.response import measure_shoulder
from ..backdrop.tint import match_backdrop
from ..backdrop.view import view_backdrop
from ..model import depths
from ..model.material import blocks as material_blocks
from .crew import find_crew
from .extent import shell_depth
from .layout import laid_out, with_ground
from .levelling import levelled
from .sweep import Sightlines

SIZE, FINE_SIZE = 64, 128  # of the layout, during Align and after it
RAYS = 60  # reflected ones for each node of one face; half as many are direct
FIRST_BARS = (0.5, 0.2)  # the surest props come first, since those that are not known yet make false ones fit
BAR, FINE_BARS = 0.1, (0.05, 0.05)


def on_ground(estimate: Estimate, ground: Plane, samples: Samples, rng: np.random.Generator) -> Estimate:
    """With that ground, and a first guess at the shell and the props."""
    found = with_ground(estimate.found, ground, SIZE)
    estimate = _with_backdrop(_with_crew(replace(estimate, found=found), samples), rng)
    lines = _sightlines(estimate, rng)
    estimate = replace(estimate, blocks=estimate.blocks | depths.measured(shell_depth(found, lines, SIZE // 2)))
    return _laid_out(estimate, lines, SIZE, FIRST_BARS)


def _with_crew(estimate: Estimate, samples: Samples) -> Estimate:
    crew = find_crew(estimate.scene, samples, 2 * estimate.mask_error)
    return replace(estimate, listed=[replace(frame, crew=crew) for frame in estimate.listed])


def _with_backdrop(estimate: Estimate, rng: np.random.Generator) -> Estimate:
    """If the frames show one that the object reflects, with the reflectance at which the two are as bright."""
    scene = estimate.scene
    if not (direct := view_backdrop(scene.frames, scene.surroundings, SIZE)):
        return estimate
    real, material = match_backdrop(direct, scene, 2 * estimate.mask_error, rng)
    if not real:
        return estimate
    return replace(estimate, material=material, blocks=estimate.blocks | material_blocks(), has_backdrop=True)


def surveyed(estimate: Estimate, samples: Samples, rng: np.random.Generator) -> Estimate:
    estimate = _with_backdrop(_with_crew(estimate, samples), rng)
    if not estimate.found.ground.any():
        return estimate
    estimate = estimate if estimate.has_own_world else levelled(estimate)
    return _laid_out(estimate, _sightlines(estimate, rng), SIZE, (BAR,))


def finely_surveyed(estimate: Estimate, rng: np.random.Generator) -> Estimate:
    """Once the shape is final."""
    has_ground = estimate.found.ground.any()
    if not (has_ground or estimate.has_backdrop):
        return estimate
    seen = _observed(estimate, FINE_SIZE if has_ground else SIZE, rng)
    if has_ground:
        estimate = _laid_out(estimate, Sightlines.of(seen, 2 * estimate.mask_error), FINE_SIZE, FINE_BARS)
    if estimate.has_backdrop and all(frame.colour.dtype.kind == "u" for frame in estimate.listed):
        shoulder = replace(
            estimate.blocks["shoulder"], value=np.array([measure_shoulder(seen, 2 * estimate.mask_error)])
        )
        return replace(estimate, blocks=estimate.blocks | {"shoulder": shoulder})
    return estimate


def _observed(estimate: Estimate, size: int, rng: np.random.Generator) -> Observed:
    frames, count = estimate.listed, RAYS * size**2
    return estimate.scene.observe(draw_samples(frames, count, rng), draw_backdrop(frames, count // 2, rng))


def _sightlines(estimate: Estimate, rng: np.random.Generator) -> Sightlines:
    return Sightlines.of(_observed(estimate, SIZE, rng), 2 * estimate.mask_error)


def _laid_out(estimate: Estimate, lines: Sightlines, size: int, bars: tuple[float, ...]) -> Estimate:
    around = estimate.scene.surroundings
    for bar in bars:
        around = laid_out(around, lines, size, bar, finds_new=size == SIZE)
    return replace(estimate, found=estimate.found.laid_out(around.layout))
