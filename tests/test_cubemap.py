import numpy as np
import torch
from analytic import glass, map_directions, normalised
from hypothesis import given
from hypothesis import strategies as st
from panoless.formats import sphere
from panoless.trainer.model import cubemap
from panoless.trainer.model.material import fresnel

seeds, sizes = st.integers(0, 10**6), st.sampled_from([2, 4, 16])


def random_atlas(rng, size):
    return rng.random((6 * (size + 1) ** 2, 4), np.float32)[cubemap.owners(size)].reshape(cubemap.shape(size))


@given(seeds, sizes)
def test_the_map_has_no_seams(seed, size):
    rng = np.random.default_rng(seed)
    on_edges = rng.permuted(
        np.column_stack([rng.choice([-1, 1], (200, 2)), rng.uniform(-1.1, 1.1, 200).clip(-1, 1)]), axis=1
    )
    atlas, nudge = random_atlas(rng, size), rng.normal(0, 1e-5, (200, 3))
    np.testing.assert_allclose(
        cubemap.sample(atlas, on_edges + nudge), cubemap.sample(atlas, on_edges - nudge), atol=2e-3
    )


@given(seeds, sizes)
def test_scattering_is_the_transpose_of_sampling_at_every_size(seed, size):
    rng = np.random.default_rng(seed)
    directions, values, atlas = rng.normal(size=(300, 3)), rng.random((300, 4)), random_atlas(rng, size)
    matrix, sums = cubemap.interpolation_matrix(directions, size), cubemap.scatter(directions, values, size)
    np.testing.assert_allclose(matrix @ atlas.reshape(-1, 4), cubemap.sample(atlas, directions), atol=1e-5)
    np.testing.assert_allclose((matrix.T @ values)[cubemap.owners(size)], sums.reshape(-1, 4), atol=1e-4)
    np.testing.assert_allclose(cubemap.halved(cubemap.scatter(directions, values, 2 * size)), sums, atol=1e-4)
    np.testing.assert_allclose(
        cubemap.sample(cubemap.doubled(atlas), directions), cubemap.sample(atlas, directions), atol=1e-5
    )


def test_kernels_and_tensors_find_the_same_texel():
    directions = np.random.default_rng(0).normal(size=(500, 3)).astype(np.float32)
    face, row, column = cubemap.face_position(torch.from_numpy(directions).unbind(1), 8)
    coordinates = np.moveaxis(np.indices((6, 9, 9, 1))[..., 0], 0, -1)
    np.testing.assert_allclose(
        cubemap.sample(coordinates, directions)[:, :3], np.stack([face, row, column], 1), atol=1e-4
    )


def test_equirectangular_maps_are_laid_out_as_in_blender():
    directions, shares = map_directions(64)
    np.testing.assert_allclose(sphere.equirect_directions(64), directions, atol=1e-6)
    np.testing.assert_allclose(sphere.solid_angles(64), 4 * np.pi * shares, rtol=1e-6)
    np.testing.assert_allclose(sphere.equirect_position(directions, 64), np.indices((64, 128)) + 0.5, atol=1e-6)
    atlas = cubemap.from_equirect(directions)
    np.testing.assert_allclose(atlas[..., :3], normalised(cubemap.node_points(64)), atol=0.03)
    np.testing.assert_allclose(cubemap.to_equirect(atlas, 64)[..., :3], directions, atol=0.015)


@given(seeds)
def test_a_point_of_light_keeps_its_energy_in_the_equirectangular_map(seed):
    atlas, (face, row, column) = (
        np.zeros(cubemap.shape(32), np.float32),
        np.random.default_rng(seed).integers(1, [6, 32, 32]),
    )
    atlas[face, row, column] = 1
    energy = (cubemap.to_equirect(atlas, 64)[..., 0] * sphere.solid_angles(64)).sum()
    assert abs(energy / cubemap.node_solid_angles(32)[row, column] - 1) < 0.06


def test_fresnel_is_the_textbooks_for_glass():
    incident = np.radians([0.01, 30, 56.31, 75, 89.9])
    np.testing.assert_allclose(fresnel(0.04, np.cos(incident)), glass(np.cos(incident)), rtol=1e-6)
    assert np.allclose(fresnel(1.0, np.cos(incident)), 1) and np.allclose(fresnel(0.0, np.cos(incident)), 0)
