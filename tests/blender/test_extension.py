"""The zip, registration, stored settings and the trainer's set-up."""

import json
import select
import socket
import subprocess
import sys
import tomllib
import venv
import zipfile
from pathlib import Path

import addon_utils
import bpy
import psutil
import pytest
import studio
from bl_ext.user_default.panoless.benchmark_gen.recipe import SETTINGS
from bl_ext.user_default.panoless.panoless_addon import trainer_setup

MODULE = studio.panoless.__name__
PROJECT = tomllib.loads((studio.INSTALLED / "pyproject.toml").read_text())


def test_the_zip_holds_every_package_and_nothing_else(archive):
    names = zipfile.ZipFile(archive).namelist()
    folders = {".".join(("panoless", *Path(name).parent.parts)) for name in names if not name.endswith("/")}
    assert set(PROJECT["tool"]["setuptools"]["packages"]) <= folders
    assert not [name for name in names if name.startswith((".", "tests", "out", "build")) or "__pycache__" in name]
    manifest = tomllib.loads((studio.INSTALLED / "blender_manifest.toml").read_text())
    assert manifest["version"] == PROJECT["project"]["version"]


def test_it_disables_and_enables_cleanly_within_blenders_policy():
    addon_utils.disable(MODULE, default_set=True, handle_error=pytest.fail)
    assert not hasattr(bpy.types.Scene, "panoless") and not hasattr(bpy.types, "PANOLESS_PT_reconstruct")
    assert not [handler for handler in bpy.app.handlers.load_pre if handler.__module__.startswith(MODULE)]
    addon_utils.enable(MODULE, default_set=True, handle_error=pytest.fail)
    assert bpy.context.scene.panoless.preset == "STANDARD"
    assert addon_utils._extensions_warnings_get() == {}


def test_enabling_loads_neither_numpy_nor_torch():
    script = (
        "import addon_utils, sys; before = set(sys.modules);"
        f"assert addon_utils.enable({MODULE!r}, default_set=True);"
        "assert not {'numpy', 'torch'} & (set(sys.modules) - before)"
    )
    subprocess.run([sys.executable, "-c", f"import bpy; {script}"], check=True)


def test_stored_enum_numbers_never_change():
    properties = bpy.context.scene.panoless.bl_rna.properties
    stored = {
        "source": {"OBJECT": 0, "CAPTURE": 1, "TRACKED": 2},
        "up": {"AUTO": 0, "cameras": 1, "+X": 2, "-X": 3, "+Y": 4, "-Y": 5, "+Z": 6, "-Z": 7},
        "path": {"PLUS": 0, "CROSS": 1, "HANDHELD": 2, "SPIRAL": 3},
        "preset": {"DRAFT": 0, "STANDARD": 1, "PAPER": 2},
        "device": {"AUTO": 0, "CPU": 1, "CUDA": 2},
        "map_height": {"AUTO": 0, "512": 512, "1024": 1024, "2048": 2048},
        "material": {"auto": 0, "CUSTOM": 1, "gold": 597331},
    }
    for name, numbers in stored.items():
        found = {item.identifier: item.value for item in properties[name].enum_items}
        assert numbers.items() <= found.items() and len(set(found.values())) == len(found)


@pytest.mark.parametrize("extreme", ["hard_min", "hard_max"])
def test_the_generator_accepts_every_sliders_extremes(extreme):
    settings = bpy.context.scene.panoless
    for one in settings.bl_rna.properties:
        if one.type in ("INT", "FLOAT") and not one.is_array:
            setattr(settings, one.identifier, getattr(one, extreme))
    values = settings.arc() | {name: getattr(settings, name) for name in ("test_views", "size", "samples")}
    assert {name: SETTINGS[name].check(name, value) for name, value in values.items()} == values


def test_the_preferences_show_what_the_doctor_says(preferences):
    bpy.ops.panoless.check_trainer()
    command = [preferences.python, "-P", studio.INSTALLED / "__main__.py", "doctor", "--json"]
    assert json.loads(preferences.diagnosis) == json.loads(subprocess.run(command, capture_output=True).stdout)
    assert json.loads(preferences.diagnosis)["packages"]["torch"]
    preferences.python = "no such python"
    assert not preferences.diagnosis
    with pytest.raises(RuntimeError, match="is not a program"):
        bpy.ops.panoless.check_trainer()


@pytest.fixture
def online(preferences):
    preferences.python, preferences.footage = "", False  # which would only add to the download
    bpy.context.preferences.system.use_online_access = True
    yield
    bpy.context.preferences.system.use_online_access = False


def test_set_up_honours_online_access(preferences):
    preferences.python = ""
    with pytest.raises(RuntimeError, match="online access"):
        bpy.ops.panoless.set_up_trainer()
    with pytest.raises(RuntimeError, match="not set up"):
        bpy.ops.panoless.reconstruct_environment()


def test_set_up_builds_an_environment_of_its_own(online, preferences, windowed):
    """It replaces the one that an earlier release made from Blender's Python."""
    earlier = Path(bpy.utils.extension_path_user(MODULE, path="trainer", create=True))
    venv.create(earlier, symlinks=True)
    (earlier / "panoless-complete").write_text("footage colmap colour")
    assert not trainer_setup.is_set_up()

    blenders_packages = sorted(Path(pytest.__file__).parents[1].iterdir())
    bpy.ops.panoless.set_up_trainer()
    studio.wait_for(lambda: not windowed.tick())
    diagnosis = json.loads(preferences.diagnosis or pytest.fail(windowed.job.error))
    assert Path(diagnosis["python"]).is_relative_to(earlier) and diagnosis["python_version"].startswith("3.14.")
    assert diagnosis["ready"] and trainer_setup.is_set_up() and trainer_setup.lacks_footage()
    assert not any(diagnosis["packages"][name] for name in ("av", "transformers", "pycolmap", "opencolorio"))
    assert sorted(Path(pytest.__file__).parents[1].iterdir()) == blenders_packages


def test_set_up_installs_the_extras_and_not_the_project(online, preferences):
    preferences.footage = preferences.cuda = True
    install, _ = trainer_setup.install_steps(trainer_setup.chosen_extras())
    with subprocess.Popen(install.command, stdin=subprocess.PIPE) as step:
        assert step.wait() == 0
    folder = Path(bpy.utils.extension_path_user(MODULE, path="trainer"))
    installed = {path.name.partition("-")[0] for path in folder.glob("lib/*/site-packages/*.dist-info")}
    assert {
        "av",
        "transformers",
        "pycolmap",
        "opencolorio",
        "gsplat",
        "ninja",
    } <= installed and "panoless" not in installed


def test_a_stalled_set_up_is_cancelled_and_leaves_no_process(online, windowed, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{silent.getsockname()[1]}")
        bpy.ops.panoless.set_up_trainer()
        studio.wait_for(lambda: select.select([silent], [], [], 0)[0] or not windowed.tick())
        processes = psutil.Process().children(recursive=True)
        assert "uv" in [process.name() for process in processes]
        bpy.ops.panoless.cancel()
        studio.wait_for(lambda: not windowed.tick())
        assert windowed.job.state == "cancelled" and not trainer_setup.is_set_up()
        assert all(map(studio.has_ended, processes))


def test_a_failed_set_up_names_its_cause(online, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", tmp_path.as_uri())
    with pytest.raises(RuntimeError, match=r"Cannot make a Python environment: No solution .* was not found"):
        bpy.ops.panoless.set_up_trainer()
    assert not trainer_setup.is_set_up()


def test_an_older_interpreter_is_refused_by_its_version(preferences):
    preferences.python = sys.executable
    with pytest.raises(RuntimeError, match=rf"needs Python 3\.14, and .* is 3\.{sys.version_info.minor}"):
        bpy.ops.panoless.check_trainer()
