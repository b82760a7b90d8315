"""Running the command as a user does, and what that costs."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from panoless.evaluation.evaluate import evaluate

WORK = Path("out/bench")  # rendered captures stay here for the next run


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float  # at the peak

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s {self.gigabytes:5.2f} GB"


def panoless(*words: object, status: int = 0, **environment: str) -> Cost:
    """Exits unless the command ends with that `status`."""
    command, start = [sys.executable, "-P", "-m", "panoless", *map(str, words)], time.perf_counter()
    process = subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    said = process.stdout.read() if process.stdout else b""
    _, ending, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(ending) != status:
        sys.exit(f"{' '.join(command)}\n{said.decode()}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)


def generated(name: str, scene: object, settings: str) -> Path:
    panoless("generate", scene, "-o", WORK / name, *settings.split())
    return WORK / name


def timings(result: Path) -> dict[str, float]:
    return json.loads((result / "report.json").read_text())["timings"]


def stages(result: Path) -> str:
    return ", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in timings(result).items())


def scores(result: Path, dataset: Path) -> str:
    found = evaluate(result, dataset)
    seen, normals, views = found["map_seen"]["psnr"], found["normals"]["mean"], found["views_object"]["psnr"]
    return f"seen map {seen:5.2f} dB, normals {normals:5.3f} deg, new views {views:5.2f} dB"
