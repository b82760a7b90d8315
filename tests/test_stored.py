"""What the first release wrote opens whole. `stored/README.md` says how the samples were made."""

import json
import pkgutil
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from analytic import read_exr
from panoless.cli import main
from panoless.evaluation.evaluate import evaluate
from panoless.pipeline import reconstruct
from panoless.trainer.render import render
from panoless.trainer.settings import Settings

ROOT = Path(__file__).parent.parent
RESULTS = {"standard": "room", "paper": "dataset"}  # each stored result, and the truth that it was scored against
PAPER_RUN = Settings("paper", "cpu", steps=60, points=200, seed=5)
DOCUMENTED_AT_FIRST = {
    "panoless.evaluation.evaluate.evaluate",
    "panoless.formats.errors.PanoLessError",
    "panoless.pipeline.reconstruct",
    "panoless.trainer.reconstruction.reconstruct",
    "panoless.trainer.render.render",
    "panoless.trainer.settings.Settings",
}


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(ROOT / "tests/stored/efae1c5.tar.xz", tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_is_drawn_as_the_first_release_drew_it(stored, name):
    render(stored / name, stored / RESULTS[name] / "transforms_test.json", stored / "views", "cpu")
    for image in ("r_0.exr", "r_0_normal.exr", "r_1.exr", "r_1_normal.exr"):
        drawn, earlier = (read_exr(stored / views / image) for views in ("views", f"{name}-views"))
        np.testing.assert_allclose(drawn, earlier, atol=1 / 255, err_msg=image)


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_and_its_dataset_score_as_they_did(stored, name):
    scores = evaluate(stored / name, stored / RESULTS[name])
    earlier = json.loads((stored / f"{name}-scores.json").read_text())
    assert earlier.keys() >= {"map_seen", "map_trusted", "views", "normals", "cameras"}
    assert scores["format_version"] == earlier.pop("format_version")
    assert scores["protocol"].items() >= earlier.pop("protocol").items()
    for group, figures in earlier.items():
        assert {figure: scores[group][figure] for figure in figures} == pytest.approx(figures, rel=0.01), group


def test_a_checkpoint_resumes_from_its_step_to_the_result_that_the_first_release_reached(stored):
    events = []
    result = reconstruct(stored / "dataset", stored / "resumed", PAPER_RUN, listener=events.append)
    assert "Resuming from step 40 of 60." in [event.text for event in events]
    assert not list(stored.glob("*.checkpoint-*"))
    assert result.report["frames"]["used"] == 6 and result.report["timings"]["interrupted"] > 0
    render(stored / "resumed", stored / "dataset/transforms_test.json", stored / "views", "cpu")
    for name in ("r_0", "r_1"):
        normals, earlier = (read_exr(stored / views / f"{name}_normal.exr") for views in ("views", "paper-views"))
        assert np.abs(normals - earlier).mean() < 0.002
    reduced = result.environment.reshape(32, 16, 64, 16, 3).mean((1, 3))
    assert np.abs(reduced - read_exr(stored / "paper/environment.exr")).mean() < 0.004  # resampling costs 0.0034


def test_a_stored_result_is_replaced_like_a_new_one(stored):
    command = ["reconstruct", stored / "dataset", "-o", stored / "paper", "--preset=paper", "--steps=1", "--points=100"]
    assert main([*map(str, command), "--device=cpu", "--progress=none"]) == 0
    assert json.loads((stored / "paper/report.json").read_text())["settings"]["steps"] == 1


def test_every_python_name_in_the_user_docs_imports():
    text = "\n".join(page.read_text("utf-8") for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    names = set(re.findall(r"`(panoless(?:\.\w+)+)", text))
    for module, imported in re.findall(r"^from (panoless[\w.]*) import (.+)$", text, re.MULTILINE):
        names |= {f"{module}.{name.strip()}" for name in imported.split(",")}
    assert names >= DOCUMENTED_AT_FIRST
    for name in names:
        pkgutil.resolve_name(name)
