"""The published recipe's parts, and that together they learn."""

import json
import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from analytic import Scene, map_directions, pose, read_exr
from panoless.formats.camera import Camera
from panoless.trainer.model import cubemap
from panoless.trainer.paper import objective
from panoless.trainer.paper.population import Population, random_surfels
from panoless.trainer.paper.recipe import Recipe
from panoless.trainer.reconstruction import reconstruct
from panoless.trainer.render import render
from panoless.trainer.settings import Settings
from scipy.spatial.transform import Rotation
from skimage.metrics import structural_similarity


def test_ssim_is_scikit_images(device):
    first, noise = np.random.default_rng(0).random((2, 3, 40, 50), np.float32)
    second, options = 0.7 * first + 0.3 * noise, {"gaussian_weights": True, "use_sample_covariance": False}
    expected = structural_similarity(first, second, channel_axis=0, data_range=1, **options)
    found = objective.ssim(torch.from_numpy(first).to(device), torch.from_numpy(second).to(device))
    assert found.item() == pytest.approx(expected, abs=1e-4)


def test_the_trained_map_is_looked_up_like_every_other():
    rng = np.random.default_rng(0)
    atlas, directions = rng.random(cubemap.shape(4), np.float32), rng.normal(size=(20, 30, 3)).astype(np.float32)
    strip = torch.from_numpy(atlas).view(30, 5, 4).permute(2, 0, 1)
    found = objective.look_up(strip, *objective.strip_position(torch.from_numpy(directions).unbind(-1), 4))
    np.testing.assert_allclose(found.permute(1, 2, 0), cubemap.sample(atlas, directions), atol=1e-4)


def test_depth_and_its_normals_lie_on_a_slanted_plane(device):
    """Although the rasteriser gives only the depths of the surfels' centres."""
    camera, surfels = Camera.from_angle(pose(0, 50), 48, 48, 0.3), random_surfels(400, np.random.default_rng(0))
    flat = torch.tensor([[1.0, 0, 0, 0]]).repeat(400, 1)
    surfels = replace(surfels, positions=surfels.positions * torch.tensor([1, 1, 0]), rotations=flat).to(device)
    eye, directions = surfels.positions.new_tensor(camera.position), camera.rays()
    rays = eye.new_tensor(directions / (directions @ camera.axes[:, 2])[..., None]).permute(2, 0, 1)
    buffers = surfels.rasterised(objective.surfel_features(surfels, eye), camera)
    depth = objective.surface_depth(buffers, rays, median_share=0)
    np.testing.assert_allclose(depth.cpu(), (-eye[2] / rays[2]).cpu(), rtol=1e-4)
    assert objective.depth_normals(depth, rays)[2, 1:-1, 1:-1].min() > 0.9999
    assert (buffers.depth / buffers.alpha - depth).abs().mean() > 0.01


def test_density_control_clones_splits_prunes_resets_and_propagates():
    rng = np.random.default_rng(0)
    sizes, opacities = torch.tensor([[0.005, 0.05, 0.005, 0.005, 0.5]]).T, torch.tensor([[0.5, 0.5, 0.5, 0.01, 0.5]]).T
    surfels = replace(random_surfels(5, rng), log_scales=sizes.log().repeat(1, 2), opacity_logits=opacities.logit())
    population = Population(surfels, Recipe(), extent=1.0)
    population.gradients[:] = torch.tensor([[1, 1, 0, 1, 0], [1, 1, 1, 1, 1]])
    population.densify(rng, prune_large=True)
    after = population.surfels.to("cpu")
    np.testing.assert_allclose(after.log_scales[:, 0].exp(), [0.005] * 3 + [0.05 / 1.6] * 2, rtol=1e-5)
    assert torch.equal(after.positions[:3], surfels.positions[[0, 2, 0]])
    offsets = after.positions[3:] - surfels.positions[1]
    assert offsets.norm(dim=1).min() > 1e-3 and (offsets @ after.axes()[3, 2]).abs().max() < 1e-6
    scales = after.log_scales.clone()
    population.reset_opacity()
    assert population.surfels.opacity_logits.sigmoid().max() < 0.011
    population.propagate_normals()
    assert population.surfels.opacity_logits.sigmoid().min() > 0.89
    assert torch.allclose(population.surfels.log_scales, scales + math.log(1.5))


def test_steps_scale_the_whole_schedule():
    half = Recipe().scaled(22_500)
    assert (half.silhouette_until, half.densify_until, half.reset_every, half.decay_steps) == (1500, 6000, 1500, 15_000)
    assert half.position_rate(7_500) == pytest.approx(Recipe().position_rate(15_000))


def test_only_a_short_schedule_turns_its_surfels_faster():
    assert Recipe().hastened() == Recipe() and Recipe().scaled(15_000).hastened().rates == Recipe().rates
    assert Recipe().scaled(3_000).hastened().rates["rotations"] == pytest.approx(0.015)
    assert Recipe().scaled(0).hastened().rates == Recipe().scaled(1_000).hastened().rates


def test_the_fourth_feature_is_the_distance_to_the_surfels_plane():
    surfels, eye = random_surfels(50, np.random.default_rng(0)), torch.tensor([3.0, -1, 2])
    normals = Rotation.from_quat(surfels.rotations.numpy(), scalar_first=True).apply([0, 0, 1])
    distances = np.abs(((surfels.positions - eye).numpy() * normals).sum(1))
    np.testing.assert_allclose(objective.surfel_features(surfels, eye)[:, 3], distances, atol=1e-5)


def test_small_frames_keep_the_published_pixels_to_a_texel():
    assert Recipe().for_width(1200) == Recipe().for_width(800) == Recipe()
    assert (Recipe().for_width(400).map_size, Recipe().for_width(400).densify_gradient) == (64, 4e-4)


def test_the_albedo_steps_by_a_ratio_and_stays_positive():
    surfels = replace(random_surfels(5, np.random.default_rng(0)), diffuse=torch.tensor([[0.5, 0.01, 1e-4]] * 5))
    population, before = Population(surfels, Recipe(), extent=1.0), surfels.diffuse.detach().clone()
    population.surfels.diffuse.sum().backward()
    population.step(Recipe.densify_until, None, None, None, None)
    ratios = population.surfels.diffuse.detach() / before
    np.testing.assert_allclose(ratios, math.exp(-Recipe().rates["diffuse"]), rtol=1e-5)


def test_the_albedo_stops_at_white():
    population = Population(random_surfels(5, np.random.default_rng(0)), Recipe().scaled(1000).hastened(), extent=1.0)
    for _ in range(100):
        (-population.surfels.diffuse.sum()).backward()
        population.step(Recipe.densify_until, None, None, None, None)
    assert population.surfels.diffuse.detach() == pytest.approx(1, abs=0.1)


def test_the_loss_is_taken_around_all_that_is_covered():
    covered = torch.zeros(100, 80)
    covered[3, 40] = covered[50, 75] = 0.01
    assert objective.busy_window(covered) == (slice(0, 61), slice(30, 86))


def test_training_from_random_points_finds_the_outline_the_normals_and_the_map(tmp_path, device):
    scene = Scene(size=48)
    capture, output = scene.write(tmp_path / "in"), tmp_path / "out"
    result = reconstruct(capture, output, Settings("paper", device, steps=1000, points=1500))
    render(output, output / "cameras.json", tmp_path / "views", device)
    _, alpha, normals = scene.trace(scene.poses()[3])
    assert np.abs(read_exr(tmp_path / "views/view_003.exr")[..., 3] - alpha).mean() < 0.06
    cosines = (read_exr(tmp_path / "views/view_003_normal.exr")[..., :3] * normals).sum(-1)[alpha == 1]
    assert np.degrees(np.arccos(cosines.clip(-1, 1))).mean() < 8
    directions = map_directions(len(result.environment))[0]
    seen = directions[..., 0] > 0
    plain = np.broadcast_to(scene.world(directions)[seen].mean(0), directions.shape)
    assert scene.psnr(result.environment, seen) > scene.psnr(plain, seen) + 1
    assert 0 < result.report["coverage"] < 1 and not (output / "surface.npz").exists()
    assert json.loads((output / "report.json").read_text())["settings"]["preset"] == "paper"


def test_a_run_ends_without_a_word_from_torchs_compiler(tmp_path):
    capture = Scene(views=6, size=32).write(tmp_path / "in")
    options = "--preset=paper", "--steps=2", "--points=100", "--device=cpu", "--progress=none"
    command = [sys.executable, "-m", "panoless", "reconstruct", capture, "-o", tmp_path / "out", *options]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stderr == ""
