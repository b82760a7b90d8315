"""The measures against their reference libraries, and against cases with a closed form."""

import numpy as np
import pytest
import torch
from analytic import SUN, Scene, map_directions, normalised, srgb
from hypothesis import given
from hypothesis import strategies as st
from panoless.evaluation import metrics, perceptual
from panoless.evaluation.files import resampled
from scipy.spatial.transform import Rotation
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torch import nn

seeds = st.integers(0, 2**32 - 1)


def pair(seed, height=32):
    rng = np.random.default_rng(seed)
    truth = 255 * srgb(Scene().world(map_directions(height)[0] @ Rotation.random(random_state=seed).as_matrix()))
    return np.uint8((truth + rng.normal(0, rng.uniform(2, 60), truth.shape)).clip(0, 255)), np.uint8(truth)


@given(seeds)
def test_image_figures_are_scikit_images(seed):
    image, truth = pair(seed)
    ssim = structural_similarity(image, truth, channel_axis=2, gaussian_weights=True, use_sample_covariance=False)
    expected = {
        "psnr": peak_signal_noise_ratio(truth, image),
        "ssim": ssim,
        "l1": abs(image / 255 - truth / 255).mean(),
    }
    assert metrics.image_figures(image, truth) == pytest.approx(expected, abs=1e-4)


@given(seeds)
def test_pixels_of_no_weight_have_no_effect(seed):
    (image, truth), weights = pair(seed), np.random.default_rng(seed).uniform(-1, 1, (32, 64)).clip(0)
    spoiled = np.where(weights[..., None] > 0, image, 255 - image)
    assert metrics.image_figures(spoiled, truth, weights) == metrics.image_figures(image, truth, weights)
    assert metrics.image_figures(spoiled, truth)["psnr"] < metrics.image_figures(image, truth)["psnr"]


@given(seeds, st.floats(0.001, 179))
def test_angles_are_exact_for_normals_of_any_length(seed, degrees):
    rng = np.random.default_rng(seed)
    truth = normalised(rng.normal(size=(20, 3)))
    axes = normalised(np.cross(truth, rng.normal(size=(20, 3))))
    turned = Rotation.from_rotvec(degrees * axes, degrees=True).apply(truth) * rng.uniform(0.1, 3, (20, 1))
    assert metrics.angles_between(np.float32(turned), np.float32(truth)) == pytest.approx(degrees, abs=1e-4)


def test_normal_figures():
    angles = np.append([1, 4, 10, 20], metrics.angles_between(np.zeros(3), np.ones(3)))
    expected = {"mean": 25, "median": 10, "rmse": 1723.4**0.5, "under_5": 0.4, "under_11.25": 0.6, "under_22.5": 0.8}
    assert metrics.normal_figures(angles) == pytest.approx(expected)


def test_irradiance_under_a_uniform_sky():
    sky = np.float32(map_directions(64)[0][..., [2, 2, 2]] > 0)
    assert metrics.irradiance(sky) == pytest.approx(np.pi / 2 * (1 + map_directions(8)[0][..., [2, 2, 2]]), abs=2e-3)


def test_lighting_sees_what_clipping_hides():
    directions, everywhere = map_directions(128)[0], np.ones((128, 256), bool)
    truth = Scene(sun=2000).world(directions)
    doubled = metrics.lighting_figures(2 * truth, truth, everywhere)
    assert doubled == pytest.approx({"irradiance_error": 1, "rms_stops": 1, "key_light_degrees": 0}, abs=0.05)
    assert metrics.lighting_figures(truth.clip(0, 1), truth, everywhere)["irradiance_error"] > 0.4
    turn = Rotation.from_rotvec(7 * normalised(np.cross(SUN, [0, 0, 1])), degrees=True).as_matrix()
    turned = metrics.lighting_figures(Scene(sun=2000).world(directions @ turn), truth, everywhere)
    assert turned["key_light_degrees"] == pytest.approx(7, abs=0.1)


def test_masks_are_weighed_by_solid_angle():
    height = map_directions(180)[0][..., 2]
    expected = {"trusted": 0.25, "seen": 0.5, "precision": 1, "recall": 0.5}
    assert metrics.mask_figures(height > 0.5, height > 0) == pytest.approx(expected)


@pytest.mark.parametrize("height", [20, 32, 100, 256])
def test_resampling_keeps_directions_in_place(height):
    error = resampled(np.float32(map_directions(64)[0]), height) - map_directions(height)[0]
    assert np.abs(error[2:-2]).max() < 0.006


def test_lpips_is_torchmetrics(monkeypatch):
    """The reference builds its backbone with torchvision, so it is handed the same layers, built from VGG's table.

    Its linear layers are in a file that torch now refuses, so it gets ours. The score that it gave when it read them
    itself, on torch 2.13, checks those."""
    from torchmetrics.functional.image import lpips as reference

    layers, channels = [], 3
    for width, depth in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(depth):
            layers, channels = [*layers, nn.Conv2d(channels, width, 3, padding=1), nn.ReLU()], width
        layers.append(nn.MaxPool2d(2))
    backbone = nn.ModuleDict({"features": nn.Sequential(*layers)})
    assert not backbone.load_state_dict(perceptual.load_weights(), strict=False).missing_keys
    monkeypatch.setattr(reference, "_get_tv_model_features", lambda *_: backbone["features"])
    monkeypatch.setattr(torch, "load", lambda *_, **__: perceptual.load_weights())
    image, truth = pair(3, 40)
    tensors = [torch.tensor(one / 255, dtype=torch.float32).permute(2, 0, 1)[None] for one in (image, truth)]
    expected = float(reference.learned_perceptual_image_patch_similarity(*tensors, net_type="vgg", normalize=True))
    assert expected == pytest.approx(0.260261, abs=1e-5)
    assert perceptual.lpips(image, truth, np.ones((40, 80))) == pytest.approx(expected, abs=1e-5)
    left = np.tile(np.arange(80) < 40, (40, 1))
    half = np.where(left[..., None], image, truth)
    assert perceptual.lpips(half, truth, left) > 2 * perceptual.lpips(half, truth, ~left)
