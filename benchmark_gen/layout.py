"""Where the table, the props and the photographer stand. Lengths in constants are in radii of the reflector."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..formats.camera import Camera
from ..formats.errors import PanoLessError
from ..formats.sphere import unit
from .arcs import Ball, plan_views, rotation
from .recipe import Recipe
from .solids import Solid, hit_distances

TABLE_THICKNESS = 0.3
PROP_HALF_WIDTHS = (0.25, 0.5)  # with the heights, from a cup to a carton beside a vase
PROP_HALF_HEIGHTS = (0.3, 0.9)
PROP_REACH = 4.5  # along each axis from the reflector; props on a larger table still stand close
PROP_ATTEMPTS = 2000  # random places that are tried in all
PATH_SAMPLES = 200  # cameras that the props must leave a clear view, so that the number of views does not move them
SAME_POINT = 1e-3  # relative difference below which two distances are those of one point

# Each part's shape, centre, half-axes and colour. The lens is at the origin, X points at the reflector and Z up.
FIGURE = (
    ("box", (-0.25, 0.0, -0.3), (0.03, 0.25, 0.5), (0.02, 0.02, 0.02)),  # phone
    ("ellipsoid", (-1.2, 0.45, -0.7), (1.0, 0.22, 0.25), (0.45, 0.28, 0.2)),  # arms
    ("ellipsoid", (-1.2, -0.45, -0.7), (1.0, 0.22, 0.25), (0.45, 0.28, 0.2)),
    ("ellipsoid", (-2.2, 0.0, 0.9), (0.65, 0.55, 0.8), (0.45, 0.28, 0.2)),  # head
    ("ellipsoid", (-2.5, 0.0, -1.9), (0.8, 1.4, 2.3), (0.35, 0.03, 0.03)),  # torso
    ("cylinder", (-2.5, 0.5, -6.0), (0.45, 0.45, 3.0), (0.03, 0.05, 0.12)),  # legs
    ("cylinder", (-2.5, -0.5, -6.0), (0.45, 0.45, 3.0), (0.03, 0.05, 0.12)),
)


@dataclass(frozen=True)
class Layout:
    ball: Ball
    table: Solid | None
    props: tuple[Solid, ...]
    has_photographer: bool

    @property
    def furniture(self) -> tuple[Solid, ...]:
        return (self.table, *self.props) if self.table else ()

    def figure(self, camera: Camera) -> list[Solid]:
        """The photographer's parts, upright behind `camera`."""
        if not self.has_photographer:
            return []
        x, y, _ = self.ball.centre - camera.position
        pose = np.column_stack([self.ball.radius * rotation(np.array([0, 0, np.arctan2(y, x)])), camera.position])
        return [Solid(shape, np.array(centre), np.diag(halves)).moved(pose) for shape, centre, halves, _ in FIGURE]

    def map_directions(self, camera: Camera, origins: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The direction from the reflector's centre of what each of (n, 3) rays shows, and that surface's number.

        The world is 1 and the furniture follows. The photographer, and whatever is hidden from the centre, is 0."""
        hits = hit_distances(self.furniture, origins, rays)
        lengths = hits.min(0)
        is_near = np.isfinite(lengths)
        offsets = rays.copy()
        offsets[is_near] = origins[is_near] - self.ball.centre + lengths[is_near, None] * rays[is_near]
        directions = unit(offsets)
        distances = np.where(is_near, np.linalg.norm(offsets, axis=1), np.inf)
        is_mapped = hit_distances(self.furniture, self.ball.centre, directions).min(0) >= (1 - SAME_POINT) * distances
        is_mapped &= hit_distances(self.figure(camera), origins, rays).min(0) >= lengths
        return directions, is_mapped * (1 + hits.argmin(0))

    def describe(self) -> dict[str, Any]:
        """The content of `truth/layout.json`."""
        ground = None
        if self.table:
            point = self.table.centre + self.table.axes[:, 2]
            ground = {"point": point.tolist(), "normal": [0.0, 0.0, 1.0], "side": 2 * float(self.table.axes[0, 0])}
        props = [{"shape": prop.shape, "to_world": prop.to_world.tolist()} for prop in self.props]
        return {"centre": self.ball.centre.tolist(), "radius": self.ball.radius, "ground": ground, "props": props}


def plan_layout(recipe: Recipe, ball: Ball, floor: float) -> Layout:
    """`floor` is the height of the reflector's lowest point."""
    if not recipe.table:
        return Layout(ball, None, (), recipe.photographer)
    path = plan_views(replace(recipe, train_views=PATH_SAMPLES, test_views=0), ball)["train"]
    eyes = np.array([camera.position for camera in path])
    if eyes[:, 2].min() <= floor:
        raise PanoLessError("The cameras would pass under the table; use --path walk with a higher --elevation.")
    halves = ball.radius * np.array([recipe.table, recipe.table, TABLE_THICKNESS]) / 2
    table = Solid("box", np.array([*ball.centre[:2], floor - halves[2]]), np.diag(halves))
    return Layout(ball, table, _place_props(recipe, ball, floor, eyes), recipe.photographer)


def _place_props(recipe: Recipe, ball: Ball, floor: float, eyes: np.ndarray) -> tuple[Solid, ...]:
    """At random on the table, clear of each other and of every view of the reflector."""
    rng = np.random.default_rng([recipe.seed, 2])
    props: list[Solid] = []
    for _ in range(PROP_ATTEMPTS):
        if len(props) == recipe.props:
            return tuple(props)
        shape = ("box", "cylinder")[len(props) % 2]
        width, depth = rng.uniform(*PROP_HALF_WIDTHS, 2)
        halves = ball.radius * np.array([width, depth if shape == "box" else width, rng.uniform(*PROP_HALF_HEIGHTS)])
        reach = ball.radius * min(recipe.table / 2, PROP_REACH) - np.hypot(*halves[:2])
        centre = np.array([*ball.centre[:2] + reach * rng.uniform(-1, 1, 2), floor + halves[2]])
        prop = Solid(shape, centre, rotation(np.array([0, 0, rng.uniform(0, np.pi)])) * halves)
        if _leaves_views_clear(prop, ball, eyes) and all(_stand_apart(prop, other) for other in props):
            props.append(prop)
    raise PanoLessError(f"Only {len(props)} props fit beside the cameras' views; use fewer, or a larger --table.")


def _leaves_views_clear(prop: Solid, ball: Ball, eyes: np.ndarray) -> bool:
    """Whether its bounding sphere misses the reflector's, wherever that is on its way to a camera."""
    paths = eyes - ball.centre
    offset = prop.centre - ball.centre
    shares = (paths @ offset / np.square(paths).sum(1)).clip(0, 1)
    return bool(np.linalg.norm(offset - shares[:, None] * paths, axis=1).min() > prop.radius + ball.radius)


def _stand_apart(first: Solid, second: Solid) -> bool:
    footprints = np.linalg.norm(first.axes[:, :2]) + np.linalg.norm(second.axes[:, :2])
    return bool(np.linalg.norm((first.centre - second.centre)[:2]) > footprints)
