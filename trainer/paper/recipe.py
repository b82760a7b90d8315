"""The published settings. Lengths are shares of the cameras' extent, and times are steps."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from ..settings import Settings

PUBLISHED_WIDTH = 800  # pixels
SMALLEST_MAP = 16  # texels along a face; fewer would hold little but a colour
HASTE_STEPS = 1_000, 15_000  # below the first, a step would turn a surfel too far; from the second, rates stay
RATES = {"opacity_logits": 0.05, "log_scales": 0.005, "rotations": 0.001, "diffuse": 0.001, "map": 0.02}
# Steps, however short the schedule: opacity changes by a bounded amount in each.
LEAST_INTERVALS = {"silhouette_until": 1_500, "densify_every": 100, "reset_every": 400, "propagate_every": 400}
TIMES = ("decay_steps", "densify_from", "densify_until", "propagate_from", *LEAST_INTERVALS)
# The paper's Table 3. It gives no rate for the roughness, so that is the rate of the surfels' other logit.
ABLATED: dict[str | None, dict[str, Any]] = {
    None: {},
    "roughness": {"rates": RATES | {"roughness_logits": RATES["opacity_logits"]}},
    "no-silhouette": {"silhouette_weight": 0.0},
    "no-normal": {"normal_weight": 0.0},
}


@dataclass(frozen=True)
class Recipe:
    steps: int = 45_000
    points: int = 100_000
    map_size: int = 128
    rates: dict[str, float] = field(default_factory=RATES.copy)
    position_rates: tuple[float, float] = (1.6e-4, 1.6e-6)
    decay_steps: int = 30_000
    ssim_share: float = 0.2
    normal_weight: float = 0.5
    median_share: float = 0.5  # of the surface depth; the rest is the expected depth
    silhouette_weight: float = 1.0
    silhouette_until: int = 3_000
    densify_from: int = 500
    densify_until: int = 12_000
    densify_every: int = 100
    densify_gradient: float = 2e-4  # mean gradient of a surfel's position, per half image width
    split_above: float = 0.01  # larger surfels are split, smaller ones cloned
    prune_below: float = 0.1  # opacity
    prune_above: float = 0.1  # scale, once opacities have been reset
    reset_every: int = 3_000
    propagate_from: int = 3_000
    propagate_every: int = 1_000
    visible_alpha: float = 0.05

    @classmethod
    def of(cls, settings: Settings) -> Recipe:
        recipe = cls(points=settings.points or cls.points, **ABLATED[settings.ablation])
        return recipe if settings.steps is None else recipe.scaled(settings.steps)

    @property
    def learns_roughness(self) -> bool:
        return "roughness_logits" in self.rates

    @property
    def haste(self) -> float:
        """How many times shorter than the published schedule a short one is."""
        return Recipe.steps / max(self.steps, HASTE_STEPS[0]) if self.steps < HASTE_STEPS[1] else 1

    def hastened(self) -> Recipe:
        """Rotations and albedos have the lowest rates. These let them travel as far as in the published schedule."""
        return replace(self, rates=self.rates | {name: RATES[name] * self.haste for name in ("rotations", "diffuse")})

    def scaled(self, steps: int) -> Recipe:
        """The whole schedule, stretched or shrunk to `steps`."""
        times = {name: round(getattr(self, name) * steps / self.steps) for name in TIMES}
        times |= {name: max(times[name], least) for name, least in LEAST_INTERVALS.items()}
        return replace(self, steps=steps, **times)  # type: ignore[arg-type]

    def for_width(self, width: int) -> Recipe:
        """Smaller frames keep the published pixels to a texel and to a surfel. With fewer, the map's random start
        never averages out, and its slopes scatter the normals."""
        shrink = max(PUBLISHED_WIDTH / width, 1)
        map_size = max(self.map_size >> round(math.log2(shrink)), SMALLEST_MAP)
        return replace(self, map_size=map_size, densify_gradient=self.densify_gradient * shrink)

    def position_rate(self, step: int) -> float:
        first, last = self.position_rates
        return first * (last / first) ** min(step / max(self.decay_steps, 1), 1)
