"""The command line and the package, from outside the checkout."""

import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# What each part of the tree may import, beside `formats` and itself.
MAY_IMPORT = {
    "formats": set(),
    "trainer": set(),
    "footage": {"trainer"},
    "benchmark_gen": set(),
    "panoless_addon": {"benchmark_gen"},
    "evaluation": {"trainer", "benchmark_gen"},
}


def panoless(*words, cwd, **keywords):
    command = [sys.executable, "-m", "panoless", *map(str, words)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, **keywords)


def test_programs_get_json_lines(capture, tmp_path):
    run = panoless("reconstruct", capture, "-o", "out é", "--preset", "draft", "--progress", "json", cwd=tmp_path)
    events = [json.loads(line) for line in run.stdout.splitlines()]
    assert run.returncode == 0 and events[-1] == {"kind": "done", "text": "out é", "fraction": None}
    stages = dict.fromkeys(event["text"] for event in events if event["kind"] == "progress")
    assert list(stages) == ["read", "start", "align", "splat", "fuse", "write"]
    assert any(event["text"].startswith("Using ") for event in events)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["reconstruct", "nowhere", "-o", "out"], "nowhere does not exist"),
        (["reconstruct", "broken.json", "-o", "out"], "not valid JSON"),
        (["reconstruct", "few.json", "-o", "out"], "at least 6"),
        (["reconstruct", "empty", "-o", "out"], "empty is not a video, and holds no photos"),
        (["reconstruct", "few.json", "-o", "out", "--box", "10", "20", "300", "400"], "not pixels"),
        (["reconstruct", "few.json", "-o", "out", "--colour-space", "aces cg"], "closest are 'ACEScg'"),
        (["reconstruct", "few.json", "-o", "mine"], "not written by PanoLess"),
        (["reconstruct", "few.json", "-o", "out", "--map-height", "100000"], "from 512 to 4096"),
        (["render", "mine", "--cameras", "few.json", "-o", "out"], "not a PanoLess result"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(capture, tmp_path, words, cause):
    (tmp_path / "broken.json").write_text('{"frames": [')
    shutil.copy(capture / "transforms.json", tmp_path / "few.json")
    (tmp_path / "mine").mkdir()
    (tmp_path / "empty").mkdir()
    (tmp_path / "mine/environment.exr").write_text("mine")
    before, run = sorted(tmp_path.rglob("*")), panoless(*words, cwd=tmp_path)
    assert run.returncode == 1 and cause in run.stderr and run.stderr.count("\n") == 1
    assert sorted(tmp_path.rglob("*")) == before


def test_a_mistake_is_found_before_anything_heavy_loads(capture, tmp_path):
    shutil.copy(capture / "transforms.json", tmp_path)
    run = panoless("reconstruct", ".", "-o", "out", cwd=tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "at least 6" in run.stderr and "numpy" in loaded and not loaded & {"torch", "numba", "av", "pycolmap"}


def test_doctor_names_what_is_missing(tmp_path):
    assert json.loads(panoless("doctor", "--json", cwd=tmp_path).stdout)["ready"]
    bare = subprocess.run([sys.executable, "-SP", ROOT / "__main__.py", "doctor"], capture_output=True, text=True)
    assert bare.returncode == 1 and "pip install" in bare.stdout and "numba" in bare.stdout and not bare.stderr
    assert "optional: the footage extra" in bare.stdout


def test_the_wheel_holds_the_whole_package_and_reconstructs(capture, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "dist", "out", "*.egg-info", "__pycache__")
    )
    install = ["pip", "install", "--quiet", "--no-deps", "--python", sys.executable, "--target", site, source]
    subprocess.run([sys.executable, "-m", "uv", *install], check=True)
    for part in (*MAY_IMPORT, "scenes", "wheels"):
        files = {path.relative_to(source) for path in (source / part).rglob("*") if path.is_file()}
        assert files and all((site / "panoless" / path).is_file() for path in files if path.suffix != ".md")
    assert not (site / "panoless/tests").exists()
    command = [sys.executable, site / "bin/panoless", "reconstruct", capture, "-o", "out", "--preset", "draft"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    assert (tmp_path / "out/report.html").is_file()


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_run_one_way(part):
    reached = set()
    for path in (ROOT / part).rglob("*.py"):
        depth = len(path.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                reached |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level in (0, depth):
                module = (node.module or "").removeprefix("panoless.")
                reached |= {module.split(".")[0]} if module else {alias.name for alias in node.names}
    assert reached and reached & {*MAY_IMPORT, "cli", "pipeline", "panoless"} <= MAY_IMPORT[part] | {"formats"}
    assert "bpy" not in reached or part not in ("formats", "trainer", "footage")
    assert "torch" not in reached or part not in ("benchmark_gen", "panoless_addon")
