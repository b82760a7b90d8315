"""Each block of the model against finite differences of the model's own values."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from analytic import Scene, normalised
from panoless.trainer.align.estimate import Estimate
from panoless.trainer.align.observations import Outline, Samples, rays_of
from panoless.trainer.align.rows import eikonal_rows, outline_rows, point_rows, reflection_rows
from panoless.trainer.capture.frame import Backdrop
from panoless.trainer.capture.loading import cut_out
from panoless.trainer.model import cubemap, depths, material, sensor, surroundings
from panoless.trainer.model.footprints import CHANNEL_MIX
from panoless.trainer.model.hits import cast, cast_past
from panoless.trainer.model.reflector import Appearance, Reflector
from panoless.trainer.model.shading import shade
from panoless.trainer.splat.terms import COLUMNS, Terms, pixel_terms
from shapes import CAMERA, ELLIPSOID, POINTS, two_balls

COUNT, STEP = 200, 3e-3
RNG = np.random.default_rng(0)
BLANK = np.full((128, 128, 1), 255, np.uint8)
FRAME = replace(cut_out("view", CAMERA, BLANK, BLANK[..., 0], np.inf), backdrop=Backdrop(BLANK, BLANK[..., 0] > 0))
VIEWS = np.zeros(COUNT, np.int32)
INSIDE = RNG.uniform(38, 90, (COUNT, 2)).astype(np.float32)
GRADIENT = RNG.normal(size=3)  # of a map that is linear in the direction
WAVE = 0.2 * np.sin(POINTS @ [3, 1, -2]).astype(np.float32)


def changed(estimate, changes, amount=1.0):
    """`changes` names blocks, or the "spline"."""
    blocks = {n: replace(b, value=b.value + amount * np.asarray(changes.get(n, 0))) for n, b in estimate.blocks.items()}
    coefficients = estimate.surface.coefficients + np.float32(amount) * changes.get("spline", 0)
    return replace(estimate, blocks=blocks, surface=replace(estimate.surface, coefficients=coefficients))


PLANE = np.array([0.1, -0.05, -0.9])
ON_GROUND = surroundings.FAR._replace(ground=PLANE).laid_out(-1.0 * (cubemap.node_directions(32) @ PLANE > 0.15))
PLAIN = replace(Estimate.first([FRAME], ELLIPSOID, material.Material.named((0.5, 0.5, 0.5))), found=ON_GROUND)
ESTIMATE = changed(PLAIN, {"distortion": -0.8, "inverse depth": 0.2, "relief": 1e-6, "shoulder": 0.5})
# Every parameter of every block, so that a new one is tested as soon as it exists.
CHANGES = [("spline", WAVE), ("relief", np.sin(np.arange(len(depths.NODES))) + 1)] + [
    (name, row)
    for name, block in PLAIN.blocks.items()
    if name not in ("relief", "exposure", "reflectance", "shoulder")
    for row in np.eye(block.value.size)
]


def linear_change(rows, name, change, hits=None):
    if name == "spline":
        fused = rows.fused(ESTIMATE.surface)
        support = np.ravel_multi_index(np.indices((4, 4, 4)).reshape(3, -1), change.shape)
        return (fused.spline * change.ravel()[fused.first[:, None] + support]).sum(1)
    adjoint = rows.per_origin, rows.per_ray, rows.per_log_gain
    columns = sensor.columns(ESTIMATE.scene.frames, rows.views, rows.ray, adjoint)
    if hits is not None:
        columns |= depths.columns(ESTIMATE.blocks, hits, rows.per_inverse_depth)
    return scipy.sparse.csr_array(columns[name]) @ change


def assert_derivative(analytic, function, step=STEP, within=0.02):
    numeric = (function(step) - function(-step)) / (2 * step)
    assert np.abs(analytic - numeric).mean() < within * np.abs(numeric).mean()


@pytest.mark.parametrize(
    ("name", "change", "is_direct"),
    [(*one, is_direct) for one in CHANGES for is_direct in (False, True) if not (is_direct and one[0] == "spline")],
)
def test_a_ray_changes_as_its_row_says(name, change, is_direct):
    pixels = np.float32(1.8 * (INSIDE - 64) + 64) if is_direct else INSIDE
    samples = Samples(VIEWS, pixels, np.full((COUNT, 3), 0.7, np.float32), np.ones(COUNT))

    def traced(amount):
        scene = changed(ESTIMATE, {name: change}, amount).scene
        hits = cast_past(rays_of(samples, scene.frames), scene.surroundings) if is_direct else scene.cast(samples)
        return hits, hits.direction @ GRADIENT - np.log(samples.read(scene.frames).light) @ CHANNEL_MIX

    hits = traced(0)[0]
    kept = np.all([traced(amount)[0].layer == hits.layer for amount in (-STEP, STEP)], 0)  # none crosses the edge
    assert kept.mean() > 0.9 and {surroundings.SHELL, surroundings.GROUND} <= set(hits.layer)
    slopes = (GRADIENT - hits.direction * (hits.direction @ GRADIENT)[:, None]).astype(np.float32)
    rows = reflection_rows(ELLIPSOID, hits, slopes)
    rows.per_log_gain[:] = 1
    assert_derivative(linear_change(rows, name, change, hits)[kept], lambda amount: traced(amount)[1][kept])


@pytest.mark.parametrize(
    ("name", "change"),
    [one for one in CHANGES if one[0] in ("spline", "pose", "zoom", "distortion", "rolling shutter")],
)
def test_an_outline_changes_as_its_row_says(name, change):
    alpha = Scene(k1=-0.8).trace(CAMERA.to_world, fine=7)[1]
    outline = Outline(VIEWS, sensor.pixel_centres(np.resize(np.flatnonzero(np.abs(alpha - 0.5) < 0.1), COUNT), 128))

    def rows(amount):
        estimate = changed(ESTIMATE, {name: change}, amount)
        return outline_rows(estimate.surface, rays_of(outline, estimate.scene.frames))

    assert np.abs(rows(0).residual).max() < 0.2
    assert_derivative(linear_change(rows(0), name, change), lambda amount: -rows(amount).residual)


@pytest.mark.parametrize("kind", [eikonal_rows, point_rows])
def test_a_prior_changes_as_its_row_says(kind):
    points = ELLIPSOID.snapped(0.7 * normalised(RNG.normal(size=(COUNT, 3))))[0]
    assert_derivative(
        linear_change(kind(ELLIPSOID, points), "spline", WAVE),
        lambda amount: -kind(changed(ESTIMATE, {"spline": WAVE}, amount).surface, points).residual,
    )


@pytest.mark.parametrize("reflectance", [0.02, 0.06, 0.7])
def test_the_material_has_its_derivative_and_its_inverse(reflectance):
    light, diffuse, cosines = RNG.random((3, COUNT))

    def colour(amount):
        return material.outgoing(light, reflectance * np.exp(amount), diffuse, cosines, 0.3 * (reflectance > 0.5))

    dip = 0.3 * (reflectance > 0.5)
    assert_derivative(material.per_log_reflectance(light, reflectance, cosines, dip), colour, within=1e-4)
    np.testing.assert_allclose(material.incoming(colour(0), reflectance, diffuse, cosines, dip), light, atol=1e-9)


def appearance(hits, reflectance, positions=INSIDE):
    ones = np.ones((len(positions), 3), np.float32)
    return Appearance(np.arange(len(ones)), positions, ones[:, 0].copy(), 0 * ones, reflectance * ones, hits, 1.0, 0.0)


@pytest.mark.parametrize("inverse_depth", [0.0, 0.4])
def test_a_surfels_tilt_changes_its_pixels_as_their_terms_say(inverse_depth):
    atlas = np.exp(cubemap.node_directions(128) @ GRADIENT)[..., None].repeat(4, -1).astype(np.float32)
    reflector = Reflector(None, ELLIPSOID, surroundings.sphere(inverse_depth))
    tilts, toe, reach, error = RNG.normal(size=(COUNT, 3)), 0.1, 0.02, 1e-2

    def seen(amount):
        hits = cast(ELLIPSOID, sensor.rays(CAMERA, INSIDE, 0.1), reflector.surroundings, tilts=amount * tilts)
        return appearance(hits, 1.0)

    def predicted(amount):
        return np.log(shade(reflector, seen(amount), atlas) @ CHANNEL_MIX + toe)

    observed = (np.exp(predicted(0) + error) - toe)[:, None].repeat(3, 1).astype(np.float32)
    terms = Terms.of(np.zeros((COUNT, COLUMNS), np.float32))
    reading = sensor.Reading(observed, np.full_like(observed, np.inf))
    pixel_terms(seen(0), reading, 1.0, atlas, toe, reach, terms)
    trace = terms.hessian[:, [0, 3, 5]].sum(1)  # the gradient is w e J, and the Hessian w J J'
    per_tilt = terms.gradient * (error * trace / np.square(terms.gradient).sum(1))[:, None]
    assert_derivative((per_tilt * tilts).sum(1), predicted)


@pytest.mark.parametrize("reflectance", [0.02, 0.6])
def test_a_twice_reflected_ray_is_dimmed_twice_and_no_more(reflectance):
    surface, centres, radius = two_balls()
    pixels = sensor.pixel_centres(np.arange(128**2), 128)
    hits = cast(surface, sensor.rays(CAMERA, pixels))
    again = np.flatnonzero(hits.bounce > 0)
    hits = hits.take(again)
    ray = hits.ray + 2 * hits.cosine[:, None] * hits.normal
    other, own = centres[(hits.point[:, 1] > 0).astype(int)], centres[(hits.point[:, 1] < 0).astype(int)]
    cosines = np.sqrt((1 - np.square(np.cross(other - hits.point, ray)).sum(1) / radius**2).clip(0))
    second = hits.point + ray * (((other - hits.point) * ray).sum(1) - radius * cosines)[:, None]
    leaving = ray + 2 * cosines[:, None] * (second - other) / radius
    leaves = (np.linalg.norm(np.cross(own - second, leaving), axis=1) > 1.1 * radius) & (cosines > 0.4)
    white = np.ones(cubemap.shape(8), np.float32)
    found = shade(Reflector(None, surface), appearance(hits, reflectance, pixels[again]), white)[:, 0]
    expected = material.fresnel(reflectance, hits.cosine) * material.fresnel(reflectance, cosines)
    assert leaves.sum() > 20
    np.testing.assert_allclose(found[leaves], expected[leaves], rtol=0.15)  # the spline is coarse for such small balls
