import numpy as np
import oracle
import pytest
import torch
from panoless.trainer.raster import cpu, layout, rasterise


def draw(rasteriser, surfels, camera, images):
    """The buffers, and the gradients of a fixed random function of the named ones."""
    leaves = [tensor.clone().requires_grad_() for tensor in surfels]
    buffers = rasteriser(*leaves, camera)
    generator = torch.Generator().manual_seed(1)
    planes = [getattr(buffers, name) for name in images]
    sum((plane * torch.randn(plane.shape, generator=generator).to(plane)).sum() for plane in planes).backward()
    return buffers, [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]


def assert_mostly_close(found, expected, tolerance):
    """A fragment within rounding of a threshold may fall either way, so one value in 200 may be far off."""
    found, expected = found.detach().cpu().double(), expected.detach().cpu().double()
    assert found.shape == expected.shape and found.isfinite().all()
    wrong = (found - expected).abs() > tolerance * (expected.abs() + expected.abs().mean() + 1e-6)
    assert wrong.double().mean() <= 0.005


@pytest.mark.parametrize("images", [oracle.IMAGES, *[[name] for name in oracle.IMAGES]])
@pytest.mark.parametrize(("seed", "count", "size", "channels"), [(0, 300, (70, 45), 3), (1, 900, (33, 50), 5)])
def test_values_and_gradients_match_the_oracle(device, images, seed, count, size, channels):
    surfels, camera = oracle.random_surfels(seed, count, channels=channels), oracle.oblique_camera(*size)
    found, gradients = draw(rasterise, [tensor.to(device) for tensor in surfels], camera, images)
    expected, true_gradients = draw(oracle.rasterise, [tensor.double() for tensor in surfels], camera, images)
    assert expected.alpha.max() > 0.999 and expected.alpha.min() < 0.5
    assert torch.equal(found.in_view.cpu(), expected.in_view)
    for name in images:
        assert_mostly_close(getattr(found, name), getattr(expected, name), 2e-4)
    for gradient, true_gradient in zip(gradients, true_gradients, strict=True):
        assert_mostly_close(gradient, true_gradient, 2e-3)


def test_one_facing_surfel_is_the_analytic_gaussian(device):
    camera = oracle.Camera(np.eye(4), 32, 32, (40.0, 40.0), (16.0, 16.0))
    surfel = [[[0.0, 0, -2]], [[1.0, 0, 0, 0]], [[0.2, 0.1]], [0.8], [[0.5]]]
    buffers = rasterise(*(torch.tensor(part, device=device) for part in surfel), camera)
    y, x = np.indices((32, 32)) - 15.5
    alpha = 0.8 * np.exp(-0.5 * ((x / 4) ** 2 + (y / 2) ** 2))
    alpha *= alpha >= 1 / 255
    np.testing.assert_allclose(buffers.alpha.cpu(), alpha, atol=1e-5)
    np.testing.assert_allclose(buffers.depth.cpu(), 2 * alpha, atol=2e-5)
    np.testing.assert_allclose(buffers.normal[2].cpu(), alpha, atol=1e-5)


def test_nothing_in_view_draws_nothing(device):
    surfels = [tensor[:2].to(device) for tensor in oracle.random_surfels(0, 5, sizes=(0.01, 0.02))]
    buffers, gradients = draw(rasterise, surfels, oracle.oblique_camera(20, 20), oracle.IMAGES)
    assert not buffers.alpha.any() and not buffers.in_view.any() and not any(g.any() for g in gradients)


def test_projection_matches_gsplats_own_reference():
    from gsplat.cuda._torch_impl_2dgs import _fully_fused_projection_2dgs

    surfels, camera = oracle.random_surfels(3, 500), oracle.oblique_camera(90, 60)
    projected, bounds, in_view = cpu.project_surfels(camera, *(tensor.numpy() for tensor in surfels))
    positions, rotations, scales = (tensor.double() for tensor in surfels[:3])
    to_camera = torch.tensor(np.linalg.inv(camera.to_world * [1, -1, -1, 1]))
    scales = torch.cat([scales, torch.ones(500, 1)], 1)
    reference = _fully_fused_projection_2dgs(
        positions, rotations, scales, to_camera[None], torch.tensor(camera.intrinsics)[None], 90, 60
    )
    radii, centres, depths, rows, normals = (tensor[0].numpy() for tensor in reference)
    drawn = bounds.any(1)
    assert drawn.sum() > 300 and (in_view == (radii > 0).all(1)).all()
    ours = projected[drawn]
    np.testing.assert_allclose(ours[:, layout.CENTRE : layout.CENTRE + 2], centres[drawn], atol=1e-3)
    np.testing.assert_allclose(ours[:, -1], depths[drawn], rtol=1e-5)
    np.testing.assert_allclose(ours[:, -4:-1] @ camera.axes, normals[drawn], atol=1e-5)
    x_rows, y_rows, depth_rows = rows[drawn].transpose(1, 0, 2)
    np.testing.assert_allclose(ours[:, layout.PER_X : layout.PER_X + 3], np.cross(y_rows, depth_rows), atol=1e-3)
    np.testing.assert_allclose(ours[:, layout.PER_Y : layout.PER_Y + 3], np.cross(depth_rows, x_rows), atol=1e-3)
