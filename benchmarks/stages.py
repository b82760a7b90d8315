"""What each stage gains on the Vase, and what the surfels gain on a printed one. Part of `make bench`.

A stage's gain is the difference from a run that stops short of it.
"""

from dataclasses import replace
from pathlib import Path
from unittest import mock

from panoless.benchmarks.commands import WORK, generated, scores
from panoless.tools import in_blender
from panoless.trainer.reconstruction import reconstruct
from panoless.trainer.routes import stages
from panoless.trainer.settings import Settings

SETTINGS = "--size 400 --samples 8 --train-views 60 --test-views 4 --map-height 256 --span 71"
RESULT = WORK / "result"


def stop_after(stage: str, dataset: Path) -> None:
    """The standard preset up to `stage`, and then the plainest fusion."""
    plain = {"standard": replace(stages.PRESETS["standard"], sharpening_passes=1)}
    align = (lambda first, *_: first) if stage == "start" else stages.schedule.align
    with mock.patch.dict(stages.PRESETS, plain), mock.patch.object(stages.schedule, "align", align):
        reconstruct(dataset, RESULT, Settings(device="cpu", steps=None if stage == "splat" else 0))


def printed_vase(path: Path) -> Path:
    if not path.exists():
        in_blender.run(Path(__file__).with_name("printed_vase.py"), path.absolute())
    return path


def main() -> None:
    vase = generated("vase", "vase", SETTINGS)
    for stage in ("start", "align", "splat"):
        stop_after(stage, vase)
        print(f"{'vase, up to ' + stage:30}{scores(RESULT, vase)}", flush=True)
    printed = generated("printed", printed_vase(WORK / "printed.blend"), SETTINGS)
    for title, dataset, settings in (
        ("vase, standard", vase, Settings(device="cpu")),
        ("vase, draft", vase, Settings("draft", "cpu")),
        ("printed, surfels untrained", printed, Settings(device="cpu", steps=0)),
        ("printed, standard", printed, Settings(device="cpu")),
    ):
        reconstruct(dataset, RESULT, settings)
        print(f"{title:30}{scores(RESULT, dataset)}", flush=True)


if __name__ == "__main__":
    main()
