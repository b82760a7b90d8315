"""How far away the backdrop is. The cameras move much further than reflections do, so they measure it better.

This is Align's model of the surroundings and its elimination of the map, on rays that come straight from the cameras.
"""

from dataclasses import replace

import numpy as np

from ..align.agreement import Tone, fit_map, map_columns
from ..model import surroundings
from ..solver.gauss_newton import solve_alone

SIZES = (16, 16, 32, 32, 64, 64, 128, 128)  # of the map, in each iteration
SIGMA = 0.002  # of the difference between the changes to neighbouring nodes' inverse depths


def refined_depths(inverse_depths: np.ndarray, origins: np.ndarray, rays: np.ndarray, light: np.ndarray) -> np.ndarray:
    """Change them until rays that end at the same place bring the same light. All three are (N, 3)."""
    observed = Tone.fitted(light, np.inf).compress(light)
    change = replace(surroundings.blocks()["relief"], sigma=np.array([SIGMA]))
    refined = inverse_depths
    for size in SIZES:
        directions = surroundings.redirected(refined, origins, rays)
        agreement = fit_map(directions, observed, np.ones(len(rays), np.float32), size)
        per_inverse_depth = surroundings.direction_adjoint(origins.T, rays.T, (directions.T, 0), agreement.slopes.T)[2]
        columns = surroundings.columns({"relief": change}, directions, per_inverse_depth)["relief"]
        change = solve_alone(change, columns, agreement.residual, map_columns(directions, agreement))
        refined = (inverse_depths + surroundings.atlas_of(change.value)).clip(*surroundings.LIMITS)
    return refined
