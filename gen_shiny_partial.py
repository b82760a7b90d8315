"""Render a Shiny Partial dataset.

blender -b -P gen_shiny_partial.py -- --scene vase -o DIR
python gen_shiny_partial.py --scene vase -o DIR     (with the bpy wheel)
"""

import argparse
import runpy
import sys
import traceback
from pathlib import Path

import bpy

runpy.run_path(str(Path(__file__).with_name("__main__.py")))  # makes this tree importable as `panoless`
sys.path += map(str, Path(__file__).with_name("wheels").glob("*.whl"))  # the pure-Python packages that Blender lacks

from panoless.benchmark_gen.arguments import SCENE_HELP, add_settings, recipe_of
from panoless.benchmark_gen.generate import generate
from panoless.formats.errors import PanoLessError
from panoless.formats.events import Event
from panoless.formats.lifeline import EXIT_INTERRUPTED, exit_with_stdin
from panoless.formats.places import written


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("gen_shiny_partial.py", description="Render a Shiny Partial dataset.")
    parser.add_argument("--scene", default="vase", help=f"{SCENE_HELP} (default: vase)")
    parser.add_argument("-o", "--output", type=Path, metavar="DATASET", help="default: shiny_partial/SCENE")
    parser.add_argument("--progress", choices=("text", "json"), default="text")
    parser.add_argument("--exit-with-stdin", action="store_true", help="stop when standard input closes")
    add_settings(parser)
    if "--" in sys.argv:
        arguments = parser.parse_args(sys.argv[sys.argv.index("--") + 1 :])
    else:
        arguments = parser.parse_args([] if bpy.app.binary_path else sys.argv[1:])  # the rest are Blender's own
    arguments.output = arguments.output or Path("shiny_partial", Path(arguments.scene).stem)
    return arguments


def print_text(event: Event) -> None:
    label = f"{event.fraction:4.0%}" if event.kind == "progress" else f"{event.kind.capitalize()}:"
    print(label, event.text, file=sys.stderr if event.kind == "error" else sys.stdout, flush=True)


def print_json(event: Event) -> None:
    print(f"\n{event.to_line()}", flush=True)  # Blender may have left a line of its own open


def main() -> int:
    arguments = parse_arguments()
    listener = print_json if arguments.progress == "json" else print_text
    try:
        if arguments.exit_with_stdin:
            exit_with_stdin()
        generate(recipe_of(arguments), arguments.output, listener, arguments.device)
        listener(written(arguments.output))
    except (PanoLessError, OSError) as error:
        listener(Event("error", str(error)))
        return 1
    except KeyboardInterrupt:
        listener(Event("error", "Interrupted. The same command takes up where this one stopped."))
        return EXIT_INTERRUPTED
    except Exception:  # left to itself, Blender would print this and exit with 0
        traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__" and (status := main()):
    sys.exit(status)
