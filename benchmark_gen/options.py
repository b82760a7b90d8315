"""`panoless generate`, which has a Blender run `gen_shiny_partial.py`."""

import argparse
from collections import deque
from pathlib import Path
from typing import Any

from ..formats.errors import PanoLessError
from ..formats.events import Event, Listener
from ..formats.places import written
from .arguments import SCENE_HELP, SCRIPT, add_settings, as_arguments, settings_of
from .recipe import load_recipe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scene", metavar="SCENE", help=SCENE_HELP)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DATASET", help="the folder to write")
    add_blender(parser)
    add_settings(parser)


def add_blender(parser: argparse.ArgumentParser) -> None:
    words = "Blender, or a Python with bpy; default: $PANOLESS_BLENDER, an installed Blender, or bpy fetched once"
    parser.add_argument("--blender", metavar="PROGRAM", help=words)


def run(arguments: argparse.Namespace, listener: Listener) -> None:
    render(arguments.scene, arguments.output, settings_of(arguments), arguments.device, arguments.blender, listener)
    listener(written(arguments.output))


def render(
    scene: str, output: Path, settings: dict[str, Any], device: str, blender: str | None, listener: Listener
) -> None:
    """Render a dataset in a Blender of its own. `settings` override the scene's recipe."""
    from ..formats.children import follow
    from ..formats.folders import check_replaceable
    from .blenders import find_blender

    # Mistakes are refused before anything is downloaded.
    check_replaceable(output, "dataset", load_recipe(scene, **settings).assets)
    last_words = deque(["it said nothing"], maxlen=1)
    errors: list[str] = []

    def take(line: str) -> None:
        match Event.from_line(line):
            case Event("error", cause):
                errors.append(cause)
            case Event("progress" | "note" | "warning") as event:
                listener(event)
            case None if line:
                last_words.append(line)

    words = [f"--scene={scene}", f"--output={output}", f"--device={device}", *as_arguments(settings)]
    command = find_blender(blender, listener).command(SCRIPT, *words, "--progress=json", "--exit-with-stdin")
    if status := follow(command, take):
        raise PanoLessError(errors[0] if errors else f"Blender ended with status {status}: {last_words[0]}")
