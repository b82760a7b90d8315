"""Finding a Blender, making bpy's environment, and `panoless generate` in either."""

import json
import os
import shlex
import subprocess
import sys

import psutil
import pytest
from panoless.benchmark_gen import blenders
from panoless.benchmark_gen.blenders import Blender, find_blender
from panoless.cli import main
from panoless.formats.environments import Downloads
from panoless.formats.errors import PanoLessError

TINY = ("--size=32", "--samples=1", "--train-views=2", "--test-views=0", "--map-height=16")
# In the form that uv 0.14 prints.
UV_OUTPUT = """Resolved 10 packages in 212ms
Downloading numpy (16.0MiB)
Downloading bpy (384.0MiB)
Downloaded numpy
Downloaded bpy
Prepared 8 packages in 8.17s"""


@pytest.fixture(autouse=True)
def nothing_named(monkeypatch):
    monkeypatch.delenv(blenders.VARIABLE, raising=False)
    monkeypatch.setattr(blenders, "INSTALLED", {})


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Puts a `blender` first on the PATH. It tells its version as Blender does, and otherwise runs `script`."""

    def install(version, script="exit 1", folder="bin"):
        program = tmp_path / folder / "blender"
        program.parent.mkdir(parents=True)
        answer = f"printf 'Blender {version}\\n\\tbuild date: 2025-01-01\\n'"
        program.write_text(f'#!/bin/sh\nif [ "$1" = --version ]; then {answer}; exit; fi\n{script}\n')
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
        return program

    return install


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(blenders.platformdirs, "user_cache_path", lambda name: tmp_path / "cache é")
    return tmp_path / "cache é"


def test_a_named_blender_comes_before_the_variables_and_that_before_an_installed_one(installed, monkeypatch):
    named, set_aside, on_path = (installed(version, folder=version) for version in ("4.5.3 LTS", "5.0.0", "4.10.1"))
    assert find_blender() == Blender(on_path, is_wheel=False)
    monkeypatch.setenv(blenders.VARIABLE, str(set_aside))
    assert find_blender().program == set_aside and find_blender(str(named)).program == named


def test_a_wrong_name_is_refused_and_not_replaced(installed, cache):
    for name, cause in [
        ("no-such-blender", "is not a program"),
        (str(installed("4.2.9 LTS")), "is Blender 4.2; name 4.5 or newer"),
        (sys.executable, "neither as Blender nor as a Python that has bpy"),
    ]:
        with pytest.raises(PanoLessError, match=cause):
            find_blender(name)
    assert not cache.exists()


def test_without_a_supported_blender_bpy_is_fetched_once(installed, cache, tmp_path, monkeypatch, capsys):
    installed("3.4.1")
    with monkeypatch.context() as patch:
        patch.setenv("UV_PYTHON_DOWNLOADS", "never")
        patch.setattr(blenders, "BPY_PYTHON", "3.99")
        with pytest.raises(PanoLessError, match=r"^Cannot make .*3\.99.* or name it"):
            find_blender()

    assert main(["generate", "cola", "-o", str(tmp_path / "first"), *TINY]) == 0
    assert str(cache) in capsys.readouterr().err
    assert json.loads((tmp_path / "first/dataset.json").read_text())["versions"]["blender"] >= "5.3"
    events = []
    wheel = find_blender(listener=events.append)
    assert wheel.program.is_relative_to(cache) and not events and find_blender(str(wheel.program)) == wheel

    # As a program, which passes its own options on to the script in sys.argv.
    installed("5.3.1", f'shift 5; exec {shlex.quote(str(wheel.program))} "$@"', "program")
    assert main(["generate", "cola", "-o", str(tmp_path / "second"), *TINY]) == 0
    assert (tmp_path / "first/train/r_1.png").read_bytes() == (tmp_path / "second/train/r_1.png").read_bytes()


@pytest.mark.parametrize("words", [["teapot", "-o", "out"], ["vase", "-o", "out", "--size=1"], ["vase", "-o", "mine"]])
def test_a_mistake_is_refused_before_anything_is_fetched(installed, cache, tmp_path, monkeypatch, words):
    installed("3.4.1")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").write_text("mine")
    assert main(["generate", *words]) == 1 and not cache.exists()


def test_a_crash_gets_one_line_with_blenders_last_words(installed, tmp_path, capsys):
    installed("4.5.0", "echo starting; echo out of memory >&2; echo; exit 7")
    assert main(["generate", "vase", "-o", str(tmp_path / "out")]) == 1
    assert capsys.readouterr().err == "Error: Blender ended with status 7: out of memory\n"


def test_a_cancelled_command_ends_a_blender_that_says_nothing(installed, tmp_path):
    installed("4.5.0", """echo '{"kind": "note", "text": "Started"}'; exec sleep 600""")
    words = ["generate", "vase", "-o", "out", "--progress=json", "--exit-with-stdin"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "panoless", *words], cwd=tmp_path, **pipes) as command:
        assert b"Started" in command.stdout.readline()
        (blender,) = psutil.Process(command.pid).children()
        assert b"Cancelled" in command.communicate()[0] and not blender.is_running()


def test_downloads_count_by_their_size():
    events = []
    downloads = Downloads(events.append)
    for line in UV_OUTPUT.splitlines():
        downloads.take(line)
    assert [event.text for event in events] == ["Downloading numpy", "Downloading bpy", "Downloading bpy", "Unpacking"]
    assert [event.fraction for event in events] == pytest.approx([0, 0, 0.9 * 16 / 400, 0.9])
