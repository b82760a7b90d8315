"""The paper preset's checkpoints and ablations."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from captures import load_capture
from panoless.formats.errors import PanoLessError
from panoless.trainer.capture.placement import place
from panoless.trainer.paper import checkpoint, objective
from panoless.trainer.paper.checkpoint import Checkpoint
from panoless.trainer.paper.recipe import Recipe
from panoless.trainer.paper.training import Training
from panoless.trainer.settings import ABLATIONS, Settings
from PIL import Image

SETTINGS = Settings("paper", "cpu", steps=12, points=300)
# The command, saving after every step, and dying without any clean-up while it writes its fifth checkpoint.
KILLED_COMMAND = """
import os, sys
from panoless.cli import main
from panoless.trainer.paper import checkpoint
saves = []
def fsync(descriptor):
    saves.append(descriptor)
    if len(saves) == 5:
        os.ftruncate(descriptor, 1000)
        os._exit(9)
checkpoint.INTERVAL, os.fsync = 0, fsync
main(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def frames(dataset):
    return place(load_capture(dataset).frames)[1]


def trained(frames, recipe, steps, state=None):
    training = Training(frames, recipe, "cpu", np.random.default_rng(0))
    if state:
        training.restore(state)
    while training.steps_done < steps:
        training.step()
    return training


def test_a_killed_run_resumes_to_the_same_result(dataset, panoless, tmp_path):
    words = ["reconstruct", dataset, "--preset", "paper", "--device", "cpu", "--steps", "12", "--points", "300", "-o"]
    assert subprocess.run([sys.executable, "-c", KILLED_COMMAND, *words, tmp_path / "broken"]).returncode == 9
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".npz", ".partial"]
    assert "Resuming from step 4 of 12" in panoless(*words, tmp_path / "broken")[2]
    assert "Resuming" not in panoless(*words, tmp_path / "whole")[2]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["broken", "whole"]
    for name in ("environment.exr", "visibility.exr", "surfels.ply"):
        assert (tmp_path / "broken" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    assert json.loads((tmp_path / "broken/report.json").read_text())["timings"]["interrupted"] > 0


@pytest.mark.parametrize("ablation", [None, "roughness"])
def test_state_carries_across_splits_resets_and_propagation(frames, ablation, tmp_path):
    schedule = {"densify_from": 1, "densify_every": 3, "densify_until": 12, "propagate_from": 1, "propagate_every": 4}
    recipe = replace(Recipe.of(replace(SETTINGS, ablation=ablation)), map_size=8, reset_every=10, **schedule)
    whole, store = trained(frames, recipe, 12).state(), Checkpoint(tmp_path / "result", frames, SETTINGS, pytest.fail)
    for stop in (3, 5):
        early = trained(frames, recipe, stop).state()
        assert len({300, len(early["positions"]), len(whole["positions"])}) == 3 and early["rng"] != whole["rng"]
        store.save(early)
        np.testing.assert_equal(trained(frames, recipe, 12, store.load()).state(), whole)


def test_another_runs_checkpoint_is_never_used(dataset, frames, tmp_path):
    warnings = []
    store = partial(Checkpoint, tmp_path / "result", warn=warnings.append)
    store(frames, SETTINGS).save({"step": np.array(3)})
    assert store(frames, replace(SETTINGS, fill="blur")).load()["step"] == 3
    retouched = shutil.copytree(dataset, tmp_path / "retouched")
    image = Image.open(retouched / "images/view_003.png").copy()
    image.putpixel((32, 32), (1, 2, 3, 255))
    image.save(retouched / "images/view_003.png")
    camera = frames[0].camera
    moved = [replace(frames[0], camera=camera.posed(camera.axes, camera.position + 1e-4)), *frames[1:]]
    changes = [{"seed": 1}, {"steps": 13}, {"points": 301}, *({"ablation": name} for name in ABLATIONS)]
    others = [store(frames, replace(SETTINGS, **change)) for change in changes]
    others += [store(one, SETTINGS) for one in (frames[1:], moved, place(load_capture(retouched).frames)[1])]
    assert [other.load() for other in others] == [None] * len(others) and not warnings
    shutil.copy(store(frames, SETTINGS).path, others[0].path)
    assert others[0].load() is None and "another run" in warnings[0]


def test_damaged_pickled_newer_and_unwritable_checkpoints(frames, tmp_path, monkeypatch):
    warnings = []
    store = Checkpoint(tmp_path / "result", frames, SETTINGS, warnings.append)
    store.save({"step": np.array([{}])})
    assert store.load() is None
    store.path.write_bytes(store.path.read_bytes()[:200])
    assert store.load() is None and len(warnings) == 2
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT_VERSION", 99)
        store.save({})
    with pytest.raises(PanoLessError, match="update PanoLess"):
        store.load()
    store.save({"step": np.array(1)})
    store.path.with_suffix(".partial").mkdir()
    for _ in range(2):
        store.save({"step": np.array(2)})
    assert store.load()["step"] == 1 and len(warnings) == 3


def test_each_ablation_changes_training(frames):
    recipes = [
        replace(Recipe.of(Settings("paper", points=300, ablation=one)), map_size=8) for one in (None, *ABLATIONS)
    ]
    assert len({trained(frames, recipe, 2).state()["positions"].tobytes() for recipe in recipes}) == 4
    rough = trained(frames, recipes[1], 2).population.surfels
    roughness = rough.roughness_logits.detach().sigmoid()
    assert roughness.min() < 0.1 < roughness.max()
    weights = objective.surfel_features(rough, rough.positions[0])[:, 4].detach()
    np.testing.assert_allclose([weights, rough.to("cpu").reflectance[:, 0]], [(1 - roughness[:, 0]) ** 2] * 2)


def test_other_presets_refuse_the_papers_settings(dataset, refusal, tmp_path):
    assert "Only the paper" in refusal("reconstruct", dataset, "-o", tmp_path, "--ablation", "no-normal")
    assert "from 100" in refusal("reconstruct", dataset, "-o", tmp_path, "--preset", "paper", "--points", 0)
