"""The `panoless` command. Each command imports what it needs when it runs, so help and mistakes answer at once."""

import argparse
import atexit
import gc
import json
from collections.abc import Callable, Sequence
from pathlib import Path

from . import console
from .benchmark_gen import options as generator
from .evaluation import options as evaluation
from .evaluation.benchmark import options as benchmark
from .formats.axes import UPS, spelled_out
from .formats.errors import PanoLessError
from .formats.events import Event, Listener
from .formats.extras import importing
from .formats.lifeline import exit_with_stdin
from .formats.materials import MATERIALS
from .formats.places import written
from .trainer.settings import ABLATIONS, DEVICES, FILLS, PRESETS, Settings

Command = Callable[[argparse.Namespace, Listener], object]

SOURCE_HELP = "a video, a photo or a folder of them, a COLMAP project, or a transforms.json or its folder"


def _reconstruct(arguments: argparse.Namespace, listener: Listener) -> None:
    from .pipeline import reconstruct

    names = "preset", "device", "steps", "seed", "map_height", "fill", "points", "ablation", "colour_space", "up"
    chosen = {name: getattr(arguments, name) for name in names}
    settings = Settings(**chosen, reflectance=tuple(arguments.reflectance or ()) or MATERIALS[arguments.material])
    box = arguments.box and tuple(arguments.box)
    result = reconstruct(arguments.source, arguments.output, settings, listener, arguments.preview, box, arguments.work)
    listener(Event("note", f"{result.report['coverage']:.0%} of the sphere was seen well enough to trust."))
    listener(written(arguments.output))


def _frames(arguments: argparse.Namespace, listener: Listener) -> None:
    from .footage.export import write_frames

    write_frames(arguments.source, arguments.output, arguments.numbers, arguments.as_coded, listener)
    listener(written(arguments.output))


def _render(arguments: argparse.Namespace, listener: Listener) -> None:
    from .formats.result import read_report
    from .formats.transforms import read_transforms

    read_report(arguments.result)
    read_transforms(arguments.cameras)
    with importing():
        from .trainer.render import render

    render(arguments.result, arguments.cameras, arguments.output, arguments.device, listener)
    listener(written(arguments.output))


def _doctor(arguments: argparse.Namespace) -> int:
    from .doctor import describe, examine

    findings = examine()
    print(json.dumps(findings) if arguments.json else describe(findings))
    return 0 if findings["ready"] else 1


def _add_source(command: argparse.ArgumentParser) -> None:
    command.add_argument("source", type=Path, metavar="SOURCE", help=SOURCE_HELP)
    group = command.add_argument_group("reading the source")
    sides = "LEFT", "TOP", "RIGHT", "BOTTOM"
    group.add_argument("--box", type=float, nargs=4, metavar=sides, help="the object in the first frame, from 0 to 1")
    group.add_argument("--colour-space", "--color-space", metavar="NAME", help="OpenColorIO's; default: as tagged")
    group.add_argument("--up", type=spelled_out, choices=UPS, help="of the poses, as in --up Y or --up=-Y")
    group.add_argument("--work", type=Path, metavar="DIR", help="for prepared footage; default: RESULT.capture")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="panoless", description="The surroundings of a shiny object, as an HDRI.")
    commands = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")

    def job(name: str, run: Command, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        command.set_defaults(run=run)
        reporting = command.add_argument_group("reporting")
        reporting.add_argument("--progress", choices=console.STYLES, default="bar", help="default: bar")
        reporting.add_argument("--exit-with-stdin", action="store_true", help="stop when standard input closes")
        return command

    generator.add_arguments(job("generate", generator.run, "render a one-sided capture with ground truth"))

    command = job("reconstruct", _reconstruct, "recover the surroundings from footage, a chrome ball or a capture")
    _add_source(command)
    command.add_argument("-o", "--output", type=Path, required=True, metavar="RESULT", help="the folder to write")
    command.add_argument("--preset", choices=PRESETS, default="standard", help="default: standard")
    command.add_argument("--device", choices=DEVICES, default="auto", help="for the surfels; default: auto")
    command.add_argument("--steps", type=int, help="of the surfel stage; the paper's whole schedule scales with it")
    command.add_argument("--points", type=int, help="that the paper preset starts from; default: 100000")
    command.add_argument("--ablation", choices=ABLATIONS, help="train a variant of the paper preset")
    command.add_argument("--seed", type=int, default=0, help="default: 0")
    command.add_argument("--map-height", type=int, metavar="ROWS", help="default: what the capture resolves")
    command.add_argument("--fill", choices=FILLS, help="of unseen directions; default: smooth, or none for paper")
    material = command.add_mutually_exclusive_group()
    material.add_argument("--material", choices=MATERIALS, default="auto", help="what the object is; default: auto")
    material.add_argument("--reflectance", type=float, nargs=3, metavar=("R", "G", "B"), help="linear, seen head on")
    command.add_argument("--preview", type=Path, metavar="FILE.png", help="keep a picture of the map so far here")

    command = job("frames", _frames, "save upright frames of footage, such as the first, to measure a box on")
    command.add_argument("source", type=Path, metavar="SOURCE", help=SOURCE_HELP)
    command.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write")
    command.add_argument("--numbers", type=int, nargs="+", default=[0], metavar="N", help="from 0; default: the first")
    command.add_argument("--as-coded", action="store_true", help="keep a video's values, for --colour-space")

    command = job("render", _render, "draw a result from other cameras")
    command.add_argument("result", type=Path, help="a folder written by reconstruct")
    command.add_argument("--cameras", type=Path, required=True, metavar="FILE.json", help="a transforms-style file")
    command.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write")
    command.add_argument("--device", choices=DEVICES, default="auto", help="default: auto")

    evaluation.add_evaluate(job("evaluate", evaluation.run_evaluate, "score a result against a dataset's truth"))
    evaluation.add_partial(job("partial", evaluation.run_partial, "cut a full-orbit dataset to one hemisphere"))
    benchmark.add_arguments(job("benchmark", benchmark.run, "compare the presets over scenes and seeds"))

    command = commands.add_parser("doctor", help="show which Python, device and packages the trainer has")
    command.add_argument("--json", action="store_true", help="for programs")
    return parser


def main(words: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(words)
    atexit.register(gc.freeze)  # or Python would search torch's objects for garbage on its way out
    if arguments.command == "doctor":
        return _doctor(arguments)
    with console.console(arguments.progress) as listener:
        try:
            if arguments.exit_with_stdin:
                exit_with_stdin()
            arguments.run(arguments, listener)
        except (PanoLessError, OSError, MemoryError) as error:
            listener(Event("error", str(error) or "Out of memory."))
            return 1
        except KeyboardInterrupt:
            listener(Event("error", "Cancelled."))
            return 130
    return 0
