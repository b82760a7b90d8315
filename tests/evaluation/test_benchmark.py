"""`panoless benchmark` on tiny settings, here and on a Dask cluster."""

import json
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from captures import load_capture
from distributed import Client, LocalCluster
from panoless.evaluation.benchmark import runner, sweep
from panoless.evaluation.benchmark.plan import Plan, Run
from panoless.evaluation.benchmark.runs import write_jittered
from panoless.evaluation.benchmark.summary import Outcomes, summarise
from panoless.formats.errors import PanoLessError
from PIL import Image
from scipy.spatial.transform import Rotation

TINY = ("--paper-steps", 4, "--paper-points", 300, "--device", "cpu")
# A worker that checkpoints after every step. The first to do so writes its process id, and waits to be killed.
WORKER = """
import os, sys, threading
from distributed.cli.dask_worker import main
from panoless.trainer.paper import checkpoint
def save(self, state, save=checkpoint.Checkpoint.save):
    save(self, state)
    try:
        with open(sys.argv[2], "x") as file:
            print(os.getpid(), file=file)
    except FileExistsError:
        return
    threading.Event().wait()
checkpoint.INTERVAL, checkpoint.Checkpoint.save = 0, save
loopback = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
main([sys.argv[1], "--nthreads=1", "--no-nanny", *loopback])
"""


def results_of(folder):
    return json.loads((folder / "report/results.json").read_text())


def rows_of(page, title):
    """The first table under a heading, as a dictionary for each row."""
    lines = [line for line in page.split(f"## {title}")[1].split("\n## ")[0].splitlines() if line.startswith("|")]
    headings, _, *rows = ([cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines)
    return [dict(zip(headings, row, strict=True)) for row in rows]


def record(psnr, seconds):
    scores = {"protocol": {}, "map": {"psnr": 40 - psnr}, "map_seen": {"psnr": psnr}, "visibility": {"seen": 0.25}}
    return {"scores": scores, "blurred": scores, "seconds": seconds, "hardware": "cpu", "warnings": [], "folder": "a/b"}


def test_the_default_plan_is_the_papers():
    runs = Plan().runs()
    assert len(runs) == 9 + 3 + 6 and len(Plan(seeds=(0, 1)).runs()) == 2 * len(runs)
    assert {run.scene for run in runs if run.ablation or run.jitter} == {"vase"}
    assert Plan().study_rows()["blur"] == [Run("cola", "paper", 0)]
    assert {run.preset for run in Plan(presets=("draft",)).runs()} == {"draft"}


def test_tables_average_seeds_and_set_the_published_figures_apart():
    plan, records = Plan(scenes=("vase",), seeds=(0, 1), studies=("ablations",)), {}
    for run in plan.runs():
        psnr, seconds = {"standard": (33, 10), "draft": (15, 2), "paper": (20, 600)}[run.preset]
        records[run] = record(psnr + 2 * run.seed + {"roughness": 3, "no-normal": -1}.get(run.ablation, 0), seconds)
    page = summarise(Outcomes(plan, {"vase": ""}, records, {}, []), {})
    standard, _, _, published = rows_of(page, "Overview")
    assert standard["Seen PSNR"] == "34.00 +/- 1.41"
    for title in ("Overview", "Maps, seen directions", "How much sooner", "Ablations"):
        assert rows_of(page, title)[0]["Seen (% of sphere)"] == "25.0 +/- 0.0"
    assert (published["Preset"], published["PSNR"], published["Seen PSNR"]) == ("published, other data", "18.51", "-")
    sooner = [(row["Sooner, seen directions"], row["Sooner, whole image"]) for row in rows_of(page, "How much sooner")]
    assert sooner == [("60.0 times", "not passed"), ("not passed", "300.0 times")]
    changes = [(row["Change (dB)"], row["Same sign as published"]) for row in rows_of(page, "Ablations")]
    assert changes[:6] == [
        ("-", "-"),
        ("-3.00", "yes"),
        ("+0.00", "no effect"),
        ("+1.00", "no"),
        ("-", "-"),
        ("-4.57", "-"),
    ]


def test_names_stay_text_and_get_no_published_figures(tmp_path):
    name = "<b>a|b*"
    for folder in (name, "vase"):
        (tmp_path / folder).mkdir()
    plan = Plan(scenes=(str(tmp_path / name), str(tmp_path / "vase")), presets=("draft",), studies=())
    page = summarise(
        Outcomes(plan, dict.fromkeys(plan.sources, ""), dict.fromkeys(plan.runs(), record(9, 1)), {}, []), {}
    )
    assert [row["Scene"] for row in rows_of(page, "Overview")] == [r"\<b\>a\|b\*", "vase"] and "<b>" not in page


def test_jitter_turns_every_camera_by_the_same_angle(dataset, tmp_path):
    jittered = load_capture(write_jittered(dataset, tmp_path / "poses.json", 0.5, 0)).frames
    pairs = [(a.camera, b.camera) for a, b in zip(jittered, load_capture(dataset).frames, strict=True)]
    turns = Rotation.from_matrix([a.axes.T @ b.axes for a, b in pairs]).as_rotvec(degrees=True)
    assert np.linalg.norm(turns, axis=1) == pytest.approx(0.5) and turns.std(0).min() > 0.1
    assert all(np.array_equal(a.position, b.position) and a.focal == b.focal for a, b in pairs)


def test_a_sweep_renders_reconstructs_reports_and_resumes(panoless, snapshot, tmp_path, monkeypatch):
    words = ["benchmark", "-o", tmp_path, "--scenes", "vase", "--presets", "draft", "paper", "--studies", "blur", *TINY]
    words += ["--size", 128, "--samples", 2, "--train-views", 12, "--test-views", 2, "--map-height", 32]
    status, _, complaints = panoless(*words)
    assert status == 0, complaints
    draft, paper = results_of(tmp_path)["runs"]
    assert draft["scores"]["normals"]["mean"] < 10
    assert paper["blurred"]["map"] != paper["scores"]["map"] and paper["blurred"]["protocol"]["map_height"] == 32
    result, dataset = (tmp_path / draft["folder"]).parent / "result", next((tmp_path / "datasets").glob("vase-*"))
    assert json.loads(panoless("evaluate", result, dataset, "--json", "--device", "cpu")[1]) == draft["scores"]
    page = (tmp_path / "report/tables.md").read_text()
    assert rows_of(page, "Overview")[0]["Seen PSNR"] == f"{draft['scores']['map_seen']['psnr']:.2f}"
    figures = re.findall(r"\]\((.*)\)", page)
    assert len(figures) == 3 and all(np.std(Image.open(tmp_path / "report" / name)) > 5 for name in figures)

    before = snapshot(tmp_path / "runs")
    monkeypatch.setattr(sweep, "source_fingerprint", lambda: "edited")
    monkeypatch.setattr(sweep, "draw_figures", lambda *_: {})
    assert "2 runs were made by other code" in panoless(*words)[2]
    kept = {path: state for path, state in snapshot(tmp_path / "runs").items() if path.suffix != ".lock"}
    assert kept == {path: state for path, state in before.items() if path.suffix != ".lock"}
    assert results_of(tmp_path)["runs"] == [draft, paper]


def test_a_failed_run_spoils_no_other_and_a_changed_dataset_is_run_again(dataset, panoless, tmp_path):
    changing = shutil.copytree(dataset, tmp_path / "$changing^$")
    words = ["benchmark", "-o", tmp_path / "out", "--presets", "draft", "--studies", "--scenes", changing]
    assert panoless(*words)[0] == 0
    sound = shutil.copytree(dataset, tmp_path / "sound")
    (changing / "images/view_002.png").write_bytes(b"")
    status, _, complaints = panoless(*words, sound)
    results = results_of(tmp_path / "out")
    assert status == 1 and "1 of 2 runs failed" in complaints and [run["scene"] for run in results["runs"]] == ["sound"]
    assert "view_002.png" in results["failures"][0]["cause"]
    assert "failed, and is in no table" in (tmp_path / "out/report/tables.md").read_text()


def test_refusals_lose_nothing(dataset, refusal, snapshot, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    before, fresh = snapshot(tmp_path), ("benchmark", "-o", tmp_path / "new")
    assert "neither empty" in refusal("benchmark", "-o", tmp_path)
    assert "inside a dataset" in refusal(*fresh, "--scenes", tmp_path)
    assert "neither a file" in refusal(*fresh, "--scenes", "teapot")
    assert "same name" in refusal(*fresh, "--scenes", "vase", "Vase")
    assert "size must be" in refusal(*fresh, "--size", 1)
    assert "seed must be" in refusal(*fresh, "--seeds", -1)
    assert "not blur" in refusal(*fresh, "--presets", "draft", "--studies", "blur")
    assert "Cannot reach" in refusal(*fresh, "--scheduler", "nonsense://127.0.0.1:1")
    assert snapshot(tmp_path) == before and not (tmp_path / "new").exists()


def test_a_cluster_finishes_the_job_of_a_killed_worker(dataset, tmp_path):
    plan = Plan((str(dataset),), ("paper",), (0, 1), (), paper_steps=4, paper_points=300, device="cpu")
    victim = tmp_path / "victim"
    with ExitStack() as stack:
        driver = stack.enter_context(ThreadPoolExecutor(1))
        loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
        address = stack.enter_context(LocalCluster(n_workers=0, **loopback)).scheduler_address
        workers = {}
        for _ in range(2):
            worker = stack.enter_context(subprocess.Popen([sys.executable, "-c", WORKER, address, victim]))
            stack.callback(worker.kill)
            workers[worker.pid] = worker
        with Client(address) as client:
            client.wait_for_workers(2, timeout=600)
        running = driver.submit(sweep.benchmark, plan, tmp_path / "out", address)
        while not (running.done() or (victim.exists() and victim.read_text())):
            time.sleep(0.05)
        assert not running.done(), running.result()
        workers[int(victim.read_text())].kill()
        running.result()
    runs = results_of(tmp_path / "out")["runs"]
    reports = [json.loads(path.read_text()) for path in tmp_path.glob("out/runs/*/result/report.json")]
    assert [run["seed"] for run in runs] == [0, 1] and runs[0]["scores"] != runs[1]["scores"]
    assert sorted("interrupted" in report["timings"] for report in reports) == [False, True]
    assert not list(tmp_path.glob("out/runs/*/*.checkpoint-*"))


def test_a_worker_without_the_folder_says_so(dataset, tmp_path):
    outcome = runner.attempt(sweep.DatasetJob(tmp_path / "unmounted", "scene", str(dataset), {}, "cpu"))
    assert "cannot see" in outcome.cause and not (tmp_path / "unmounted").exists()


def test_the_generators_refusal_is_passed_on(tmp_path):
    (tmp_path / "empty.blend").write_bytes(b"")
    with pytest.raises(PanoLessError, match=r"^empty: .*empty\.blend"):
        sweep.benchmark(Plan((str(tmp_path / "empty.blend"),)), tmp_path / "out")
