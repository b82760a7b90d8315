"""Inferring the sun from the shadow of a ball under an even sky, where the ground's light has a closed form."""

import json
from dataclasses import dataclass
from types import SimpleNamespace

import analytic
import numpy as np
import pytest
from panoless.formats.clipped_light import remark_on
from panoless.trainer.align.estimate import Scene
from panoless.trainer.lights.sun import Sun, infer_sun, with_sun
from panoless.trainer.model import cubemap
from panoless.trainer.model.material import Material
from panoless.trainer.model.surroundings import FAR, ON_GROUND
from panoless.trainer.reconstruction import reconstruct
from panoless.trainer.routes import stages
from panoless.trainer.settings import Settings
from panoless.trainer.start.sphere import unit_sphere
from scipy.spatial.transform import Rotation

SKY = np.array([0.2, 0.25, 0.35])  # radiance
SUNLIGHT = np.array([4.0, 3.4, 2.6])  # irradiance
TURN = Rotation.from_rotvec([0.5, -0.3, 0.2]).as_matrix()  # from the ground's frame to the working one
DIRECTIONS = cubemap.node_directions(128) @ TURN


def towards(azimuth, elevation):
    return analytic.pose(azimuth, elevation)[:3, 2]


def degrees(first, second):
    return np.degrees(np.arccos(np.clip(analytic.normalised(first) @ second, -1, 1)))


def grain(x, y):
    rng = np.random.default_rng(3)
    frequencies = analytic.normalised(rng.normal(size=(24, 2))) * np.geomspace(1, 30, 24)[:, None]
    return np.exp(0.08 * np.sin(np.stack([x, y], -1) @ frequencies.T + rng.uniform(0, 6, 24)).sum(-1))


PATTERNS = {
    "grain": grain,
    "plain": lambda x, y: np.ones_like(x),
    "checks": lambda x, y: 1 - 0.7 * ((np.floor(x / 0.9) + np.floor(y / 0.9)) % 2),
    "edge": lambda x, y: 1 - 0.7 * (y < 1),
    "mat": lambda x, y: 1 - 0.7 * (np.hypot(x, y) < 1.5),
}


@dataclass(frozen=True)
class Yard:
    """A unit ball rests on the ground. It is black, or else glows as brightly as the sky that it hides."""

    azimuth: float = 110
    elevation: float = 35
    strength: float = 1.0
    pattern: str = "plain"
    albedo: float = 0.2
    glows: bool = False
    is_seen: bool = True  # the sky within 50 degrees of the sun
    recorded: float = 0.0  # share of the sun's light that is in the map; the rest is clipped
    post: bool = False  # a prop's shadow crosses the ball's

    @property
    def sun(self):
        return TURN @ towards(self.azimuth, self.elevation)

    def ground(self, points):
        sun = towards(self.azimuth, self.elevation)
        is_lit = (np.linalg.norm(np.cross(points, sun), axis=-1) > 1) | (points @ sun > 0)
        is_lit &= ~(self.post & (np.abs(points @ sun + 2) < 0.15))
        open_sky = 1 - (not self.glows) * np.linalg.norm(points, axis=-1) ** -3
        light = np.pi * np.outer(open_sky, SKY) + self.strength * sun[2] * np.outer(is_lit, SUNLIGHT)
        return self.albedo / np.pi * PATTERNS[self.pattern](*points.T[:2])[:, None] * light

    def inferred(self):
        is_ground = DIRECTIONS[..., 2] < -0.1
        atlas = np.zeros(cubemap.shape(128), np.float32)
        atlas[..., :3] = SKY
        atlas[is_ground, :3] = self.ground(DIRECTIONS[is_ground] / -DIRECTIONS[is_ground, 2:])
        closeness = DIRECTIONS @ towards(self.azimuth, self.elevation)
        visibility = self.is_seen | is_ground | (closeness < np.cos(np.radians(50)))
        atlas[self.is_seen & (closeness > np.cos(np.radians(1.5)))] = 1
        clipped = atlas.max(-1) >= 1
        atlas = with_sun(atlas.clip(0, 1), Sun(self.sun, 0, self.recorded * SUNLIGHT, 0, False))
        glow = np.eye(9, 1, dtype=np.float32) * np.float32(self.glows * SKY)
        surroundings = FAR._replace(ground=-TURN[:, 2].copy()).laid_out(ON_GROUND * is_ground)
        cameras = [SimpleNamespace(position=TURN @ towards(azimuth, 20)) for azimuth in (-40, 0, 40)]
        frames = [SimpleNamespace(camera=camera) for camera in cameras]
        scene = Scene(frames, unit_sphere(), Material(np.zeros(3, np.float32), "given", glow), surroundings)
        return infer_sun(scene, atlas, *(np.float32(mask)[..., None].repeat(4, -1) for mask in (visibility, clipped)))


@pytest.mark.parametrize(
    "yard",
    [
        Yard(200, 12),
        Yard(0, 70),
        Yard(0, 70, glows=True),
        Yard(290, 25, is_seen=False),
        Yard(post=True),
        Yard(recorded=0.3),
    ],
)
def test_the_shadow_gives_the_suns_direction_strength_and_colour(yard):
    sun = yard.inferred()
    assert degrees(sun.direction, yard.sun) < 0.3
    assert sun.irradiance == pytest.approx((1 - yard.recorded) * SUNLIGHT, rel=0.03)
    assert not sun.is_lower_bound


def test_a_pattern_on_the_ground_averages_out():
    yard = Yard(pattern="grain")
    sun = yard.inferred()
    assert degrees(sun.direction, yard.sun) < 0.5 and sun.irradiance == pytest.approx(SUNLIGHT, rel=0.15)


@pytest.mark.parametrize(
    ("pattern", "elevation"), [("plain", 80), ("mat", 80), ("grain", 40), ("checks", 40), ("edge", 15)]
)
def test_neither_a_pattern_nor_a_contact_shadow_is_taken_for_a_suns(pattern, elevation):
    assert Yard(180, elevation, strength=0, pattern=pattern, is_seen=False).inferred() is None


def test_a_sun_that_the_map_holds_is_not_added_again():
    assert Yard(recorded=1).inferred() is None


def test_clipped_ground_gives_a_lower_bound():
    sun = Yard(albedo=1.3).inferred()
    assert sun.is_lower_bound and (sun.irradiance < SUNLIGHT).all()
    assert remark_on({"sun": sun.summary()}).is_warning


def test_an_inferred_sun_is_in_the_map_and_is_marked(tmp_path, monkeypatch):
    sun = Sun(analytic.normalised(np.array([-1.0, 0.02, 0.1])), 0.01, SUNLIGHT, 0.7, False)
    monkeypatch.setattr(stages, "infer_sun", lambda *_: sun)
    capture = analytic.Scene(views=12, size=80).write(tmp_path / "in")
    result = reconstruct(capture, tmp_path / "out", Settings("draft", "cpu", fill="blur"))
    directions, shares = analytic.map_directions(len(result.environment))
    light = 4 * np.pi * (shares * (directions @ sun.direction > np.cos(0.05)))[..., None] * result.environment
    assert light.sum((0, 1)) == pytest.approx(SUNLIGHT, rel=0.02)
    assert degrees(np.tensordot(light[..., 1], directions), sun.direction) < 0.2
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert report["sun"]["irradiance"] == pytest.approx(SUNLIGHT) and not report["warnings"]
    assert "inferred from the object's shadow" in (tmp_path / "out/report.html").read_text()


def test_clipped_light_that_nothing_constrains_is_warned_of():
    assert remark_on({"clipped": 1e-4}).is_warning
    assert not remark_on({"clipped": 1e-4, "sun": {"lower_bound": False}}).is_warning
    assert remark_on({"clipped": 0.0, "sun": None}) is None and remark_on({}) is None
