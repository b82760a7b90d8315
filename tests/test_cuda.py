"""The CUDA path without a GPU: only gsplat's compiled kernels and the device itself are stood in for."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gpu_stand_in
import numpy as np
import oracle
import pytest
import torch
from analytic import Scene, read_exr
from panoless.formats.errors import PanoLessError
from panoless.trainer.raster import rasterise
from panoless.trainer.raster.device import choose_device
from panoless.trainer.reconstruction import reconstruct
from panoless.trainer.render import render
from panoless.trainer.routes import stages
from panoless.trainer.settings import Settings
from test_raster import assert_mostly_close, draw


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", os.environ["PATH"])  # so that it is put back
    monkeypatch.setattr("platformdirs.user_log_path", lambda *_, **__: tmp_path)
    gpu_stand_in.install(monkeypatch)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return Scene(views=8, size=64).write(tmp_path_factory.mktemp("small"))


def test_the_stand_in_refuses_what_a_gpu_would(gpu):
    there = torch.ones(2).to("cuda") * 2
    for mistake in (there.numpy, lambda: np.sqrt(there), lambda: there + torch.ones(2)):
        with pytest.raises((TypeError, RuntimeError)):
            mistake()
    assert there.cpu().numpy().tolist() == [2, 2]


def test_gsplat_gives_the_oracles_values_and_gradients(gpu):
    surfels, camera = oracle.random_surfels(4, 200, channels=5), oracle.oblique_camera(40, 24)
    found, gradients = draw(rasterise, [tensor.to("cuda") for tensor in surfels], camera, oracle.IMAGES)
    expected, true_gradients = draw(oracle.rasterise, surfels, camera, oracle.IMAGES)
    for name in (*oracle.IMAGES, "in_view"):
        assert_mostly_close(getattr(found, name), getattr(expected, name), 2e-3)
    for gradient, true_gradient in zip(gradients, true_gradients, strict=True):
        assert_mostly_close(gradient, true_gradient, 5e-3)


@pytest.mark.parametrize(
    "settings", [Settings(steps=12), Settings("paper", steps=4, points=300)], ids=["ours", "paper"]
)
def test_a_whole_job_gives_what_the_cpu_does(gpu, small, tmp_path, monkeypatch, settings):
    coarse = replace(stages.PRESETS["standard"], align=stages.PRESETS["draft"].align, surfel_spacing=0.08)
    monkeypatch.setitem(stages.PRESETS, "standard", coarse)  # the stand-in compares each pixel with a tile's surfels
    listed = json.loads((small / "transforms.json").read_text())
    cameras = tmp_path / "cameras.json"
    cameras.write_text(json.dumps(listed | {"w": 64, "h": 64, "frames": listed["frames"][:1]}))
    outcomes = {}
    for device, used in (("auto", "cuda"), ("cpu", "cpu")):
        result = reconstruct(small, tmp_path / device, replace(settings, device=device))
        assert result.report["settings"]["device"] == used
        render(tmp_path / device, cameras, tmp_path / f"{device}-views", device)
        view = read_exr(min((tmp_path / f"{device}-views").glob("*.exr")))
        surfels = result.reflector.surfels
        outcomes[used] = result.environment, view, surfels.diffuse.numpy(), surfels.correction.numpy()
    assert surfels.correction.any() or settings.preset == "paper"  # the backward pass was reached
    for found, expected in zip(outcomes["cuda"], outcomes["cpu"], strict=True):
        assert np.abs(found - expected).mean() <= 0.02 * np.abs(expected).mean()


def test_kernels_that_cannot_run_are_found_before_the_work(gpu, monkeypatch):
    def fail(*_):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(gpu_stand_in.Kernels, "intersect_tile", fail)
    notes = []
    assert choose_device("auto", notes.append) == "cpu" and "no kernel image" in notes[-1]
    with pytest.raises(PanoLessError, match="no kernel image"):
        choose_device("cuda", print)


BUILD = """
import torch
from panoless.trainer.raster.device import choose_device

torch.cuda.is_available = lambda: True
choose_device("auto", print)
"""


@pytest.mark.skipif(sys.platform != "linux" or not torch.version.cuda, reason="needs a CUDA build of torch")
def test_a_build_finds_ninja_without_activation_and_keeps_its_whole_error(tmp_path):
    """Real gsplat, torch and ninja, with compilers that fail at once."""
    compiler = '#!/bin/sh\necho "a.cu(1): error: first"; echo "the last line"; exit 1\n'
    (tmp_path / "bin").mkdir()
    for name in ("nvcc", "c++"):
        (tmp_path / "bin" / name).write_text(compiler)
        (tmp_path / "bin" / name).chmod(0o755)
    variables = {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path), "TORCH_CUDA_ARCH_LIST": "9.0", "MAX_JOBS": "1"}
    variables["TORCH_DONT_CHECK_COMPILER_ABI"] = "1"
    run = subprocess.run([sys.executable, "-c", BUILD], env=variables, capture_output=True, text=True, check=True)
    cause, _, log = run.stdout.splitlines()[-1].removesuffix(").").partition("; the whole error is in ")
    assert cause.startswith("Using the CPU") and cause.endswith("a.cu(1): error: first")
    assert "the last line" in Path(log).read_text()
