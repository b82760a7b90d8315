"""Which files stay on Blender's Python, and which version the rest asks for."""

import ast
import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
RUFF = [sys.executable, "-m", "ruff", "check", "--no-cache"]
RUN_BY_PATH = ("__init__.py", "__main__.py", "panoless_addon/install.py", "tests/blender/*.py")


def sources():
    listed = subprocess.check_output([*RUFF, "--show-files"], cwd=ROOT, text=True).splitlines()
    return {Path(line).relative_to(ROOT.resolve()) for line in listed if line.endswith(".py")}


def imported_names(file):
    """Every module that the file may import, wherever it does so, with this tree as `panoless`."""
    package = ["panoless", *file.parent.parts]
    for node in ast.walk(ast.parse((ROOT / file).read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = package[: len(package) + 1 - node.level] if node.level else []
            module = ".".join([*parent, *filter(None, [node.module])]).removeprefix("bl_ext.user_default.")
            yield from (f"{module}.{alias.name}" for alias in node.names)


def files_of(name):
    """Those that importing a dotted name would run, if they exist."""
    top, *parts = name.split(".")
    folders = [Path(*parts[: depth + 1]) for depth in range(len(parts))] if top == "panoless" else []
    return {file for folder in folders for file in (folder / "__init__.py", Path(f"{folder}.py"))}


def test_the_files_that_blender_imports_and_no_others_are_held_to_its_python(tmp_path):
    files = sources()
    names = {file: set(imported_names(file)) for file in files}

    def reached_from(pending):
        reached = set()
        while pending:
            reached |= pending
            pending = {new for file in pending for name in names[file] for new in files_of(name)} & files - reached
        return reached

    need_bpy = {file for file in files if any("bpy" in names[other] for other in reached_from({file}))}
    imported = reached_from(need_bpy | {file for file in files if any(map(file.full_match, RUN_BY_PATH))})

    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text("type Size = int\n")  # Python 3.12 brought this statement
    run = subprocess.run([*RUFF, "--output-format=json"], cwd=tmp_path, capture_output=True)
    refused = {Path(fault["filename"]).relative_to(tmp_path) for fault in json.loads(run.stdout)}
    assert refused == imported, "mend tool.ruff.per-file-target-version in pyproject.toml"


def test_the_manifest_lists_the_bundled_wheels():
    listed = tomllib.loads((ROOT / "blender_manifest.toml").read_text())["wheels"]
    assert {ROOT / name for name in listed} == set(ROOT.glob("wheels/*"))


def test_the_checkout_the_package_and_the_add_on_ask_for_one_python():
    version = (ROOT / ".python-version").read_text().strip()
    assert tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"] == f">={version}"
    assert f'PYTHON = "{version}"' in (ROOT / "panoless_addon/trainer_setup.py").read_text()
