"""Has uv build the trainer's environment, as a step of a job: `BLENDER_PYTHON install.py UV FOLDER PYTHON WORD...`.

uv prints no events and does not watch its standard input, so this script does both for it.
"""

import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    runpy.run_path(str(Path(__file__).parents[1] / "__main__.py"))  # makes this tree importable as `panoless`

from panoless.formats.environments import make_environment
from panoless.formats.errors import PanoLessError
from panoless.formats.events import Event
from panoless.formats.lifeline import EXIT_INTERRUPTED, exit_with_stdin


def show(event: Event) -> None:
    print(event.to_line(), flush=True)


def main(uv: str, folder: str, python: str, *requirements: str) -> int:
    try:
        exit_with_stdin()
        make_environment(Path(uv), Path(folder), python, requirements, show)
    except PanoLessError as error:
        show(Event("error", str(error)))
        return 1
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
