"""The generator's command-line arguments, shared by `panoless generate` and `gen_shiny_partial.py`."""

import argparse
import importlib.util
from pathlib import Path
from typing import Any

from ..formats.errors import PanoLessError
from ..formats.events import Event, Listener
from .recipe import SETTINGS, Recipe, load_recipe, scene_names

SCENE_HELP = f"{', '.join(scene_names())}, or the path of a scene file (.toml), a mesh or a .blend"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scene", metavar="SCENE", help=SCENE_HELP)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DATASET", help="the folder to write")
    add_settings(parser)


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=("auto", "cpu", "gpu"), default="auto", help="what Cycles renders on")
    group = parser.add_argument_group("settings", "Each overrides the scene file's key of the same name.")
    for name, setting in SETTINGS.items():
        default = getattr(Recipe, name)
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
        arguments += [_flag(name), *map(str, value)] if SETTINGS[name].count > 1 else [f"{_flag(name)}={value}"]
    return arguments


def recipe_of(arguments: argparse.Namespace) -> Recipe:
    overrides = {name: value for name in SETTINGS if (value := getattr(arguments, name)) is not None}
    return load_recipe(arguments.scene, **overrides)


def run(arguments: argparse.Namespace, listener: Listener) -> None:
    recipe = recipe_of(arguments)
    if not importlib.util.find_spec("bpy"):
        raise PanoLessError("Rendering needs Blender: run `pip install bpy`, or `blender -b -P gen_shiny_partial.py`.")
    from .generate import generate

    generate(recipe, arguments.output, listener, arguments.device)
    listener(Event("done", str(arguments.output)))


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
