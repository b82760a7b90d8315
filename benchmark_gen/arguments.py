"""The generator's command-line arguments, shared by `panoless generate` and `gen_shiny_partial.py`."""

import argparse
from pathlib import Path
from typing import Any

from .recipe import FAULTS, SETTINGS, Recipe, load_recipe, scene_names

SCRIPT = Path(__file__).parents[1] / "gen_shiny_partial.py"
SCENE_HELP = f"{', '.join(scene_names())}, or the path of a scene file (.toml), a mesh or a .blend"


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=("auto", "cpu", "gpu"), default="auto", help="what Cycles renders on")
    group = parser.add_argument_group("settings", "Each overrides the scene file's key of the same name.")
    for name, setting in SETTINGS.items():
        if setting.kind is bool:
            group.add_argument(_flag(name), action=argparse.BooleanOptionalAction, help=setting.help)
            continue
        default = "{:g}; with --phone, {:g}".format(*FAULTS[name]) if name in FAULTS else getattr(Recipe, name)
        note = "" if default is None or setting.count > 1 else f" (default: {default})"
        group.add_argument(
            _flag(name),
            type=setting.kind,
            nargs="+" if setting.count > 1 else None,
            choices=setting.choices,
            metavar=None if setting.choices else "N" if setting.limits else "NAME",
            help=setting.help + note,
        )


def as_arguments(settings: dict[str, Any]) -> list[str]:
    """The command-line form of some of a recipe's fields."""
    arguments = []
    for name, value in settings.items():
        if SETTINGS[name].kind is bool:
            arguments.append(_flag(name if value else f"no_{name}"))
        else:
            arguments += [_flag(name), *map(str, value)] if SETTINGS[name].count > 1 else [f"{_flag(name)}={value}"]
    return arguments


def settings_of(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name in SETTINGS if (value := getattr(arguments, name)) is not None}


def recipe_of(arguments: argparse.Namespace) -> Recipe:
    return load_recipe(arguments.scene, **settings_of(arguments))


def script_command(program: str | Path, is_wheel: bool, script: Path) -> list[str | Path]:
    """Runs a script in Blender, or in a Python that has the bpy wheel. The script's arguments follow."""
    options = ["-I"] if is_wheel else ["--background", "--factory-startup", "--python-exit-code", "1", "--python"]
    return [program, *options, script, "--"]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
