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
# A child's peak memory counts its parent's size at the fork, so the command is started from this small process.
WATCHER = """import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print("", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float  # at the peak

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s {self.gigabytes:5.2f} GB"


def panoless(*words: object, status: int = 0, **environment: str) -> Cost:
    """Exits unless the command ends with that `status`."""
    command = [sys.executable, "-P", "-m", "panoless", *map(str, words)]
    start = time.perf_counter()
    run = subprocess.run([sys.executable, "-c", WATCHER, *command], env=os.environ | environment, capture_output=True)
    if run.returncode != status:
        sys.exit(f"{' '.join(command)}\n{run.stderr.decode()}")
    peak = int(run.stdout.split()[-1]) * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - start, peak / 1e9)


def generated(name: str, scene: object, settings: str) -> Path:
    panoless("generate", scene, "-o", WORK / name, *settings.split())
    return WORK / name


def timings(result: Path) -> dict[str, float]:
    return json.loads((result / "report.json").read_text())["timings"]


def stages(result: Path) -> str:
    return ", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in timings(result).items())


def scores(result: Path, dataset: Path) -> str:
    found = evaluate(result, dataset)
    return (
        f"seen map {found['map_seen']['psnr']:5.2f} dB on {found['visibility']['seen']:5.1%} of the sphere, "
        f"normals {found['normals']['mean']:5.3f} deg, new views {found['views_object']['psnr']:5.2f} dB"
    )
