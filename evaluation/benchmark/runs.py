"""The job that reconstructs a dataset once and scores the result. Finished steps are reused."""

import json
import time
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...formats.colour import to_bytes
from ...formats.events import Listener
from ...formats.folders import MANIFEST, file_digest, staged_folder
from ...formats.paths import find_image, find_mask
from ...formats.sphere import unit
from ...formats.transforms import find_transforms, read_json, read_transforms
from ...trainer.settings import Settings
from ..entries import Entry, read_entry
from ..evaluate import compare_view, score
from ..files import resampled
from ..listings import relisted, write_listing
from ..protocol import FORMAT_VERSION, Protocol
from ..truth import Truth, read_truth
from .datasets import Dataset
from .plan import BASELINE, Run
from .workspace import RUNS, claimed, fingerprint, named

RESULT = "result"
TRAINING = "training.json"
SCORES = "scores.json"
PICTURES = "pictures.npz"
PICTURE_ROWS = 256  # of the maps in the figures
BLUR_ROWS = 256  # as fine as the paper's cubemap

Record = dict[str, Any]


@dataclass(frozen=True)
class RunJob:
    workspace: Path
    run: Run
    dataset: Dataset
    settings: Settings
    lpips: bool

    def __str__(self) -> str:
        return str(self.run)

    def __call__(self, listener: Listener) -> Record:
        chosen = {name: value for name, value in asdict(self.settings).items() if value is not None}
        with claimed(self.workspace, RUNS, named(str(self.run), self.dataset.content, chosen)) as folder:
            folder.mkdir(exist_ok=True)
            if not _is_trained(folder):
                self._train(folder, listener)
            training = read_json(folder / TRAINING)
            scored = folder / named("scores", training["result"], self.lpips, FORMAT_VERSION)
            if not (scored / SCORES).is_file():
                self._score(folder / RESULT, scored, listener)
        place = scored.relative_to(self.workspace).as_posix()
        return asdict(self.run) | training | read_json(scored / SCORES) | {"folder": place}

    def _train(self, folder: Path, listener: Listener) -> None:
        from numba.core.event import install_timer

        from ...parallel import THREADS
        from ...trainer.raster.device import choose_device
        from ...trainer.reconstruction import reconstruct

        capture = self.dataset.folder
        if self.run.jitter:
            capture = write_jittered(capture, folder / "transforms.json", self.run.jitter, self.run.seed)
        source = source_fingerprint()
        device = choose_device(self.settings.device, lambda _: None)  # compiles gsplat
        compiling: list[float] = []
        start = time.perf_counter()
        with install_timer("numba:compile", compiling.append):
            report = reconstruct(capture, folder / RESULT, self.settings, listener).report
        seconds = time.perf_counter() - start - sum(compiling) + report["timings"].get("interrupted", 0)
        training = {"seconds": seconds, "hardware": f"{device}, threads: {THREADS}", "warnings": report["warnings"]}
        training |= {"source": source, "result": file_digest(folder / RESULT / MANIFEST)}
        scratch = folder / f"{TRAINING}.partial"
        scratch.write_text(json.dumps(training, indent=1), encoding="utf-8")
        scratch.replace(folder / TRAINING)

    def _score(self, result: Path, output: Path, listener: Listener) -> None:
        protocol = Protocol(lpips=self.lpips, device=self.settings.device)
        truth = read_truth(self.dataset.folder)
        entry = read_entry(result, truth.tests, device=protocol.device)
        scores = {"scores": score(entry, truth, protocol, listener)}
        pictures = _pictures(entry, truth)
        if self.run.variant == BASELINE:
            blurred = _blurred(entry)
            scores["blurred"] = score(blurred, truth, protocol)
            pictures["blurred"] = _pictures(blurred, truth)["map"]
        with staged_folder(output, "set of scores") as folder:
            (folder / SCORES).write_text(json.dumps(scores, indent=1, allow_nan=False), encoding="utf-8")
            np.savez_compressed(folder / PICTURES, **pictures)


@cache
def source_fingerprint() -> str:
    """A hash of the trainer's source, which can change without a new version number."""
    root = Path(__file__).parents[2]
    files = sorted(path for part in ("formats", "trainer") for path in (root / part).rglob("*.py"))
    return fingerprint([path.read_text(encoding="utf-8") for path in files])


def write_jittered(dataset: Path, path: Path, degrees: float, seed: int) -> Path:
    """A pose file for the same frames, with each camera turned by exactly `degrees` about a random axis."""
    entries = []
    frames = read_transforms(find_transforms(dataset))
    axes = unit(np.random.default_rng([seed, 1]).normal(size=(len(frames), 3)))
    for frame, turn in zip(frames, Rotation.from_rotvec(degrees * axes, degrees=True).as_matrix(), strict=True):
        pose = frame.to_world.copy()
        listed = dataset / frame.file_path
        pose[:3, :3] = pose[:3, :3] @ turn
        mask = find_mask(frame, find_image(listed) or listed)
        entries.append(
            relisted(frame, file_path=str(listed), mask_path=mask and str(mask), transform_matrix=pose.tolist())
        )
    write_listing(path, entries)
    return path


def _is_trained(folder: Path) -> bool:
    manifest = folder / RESULT / MANIFEST
    training = folder / TRAINING
    return manifest.is_file() and training.is_file() and read_json(training).get("result") == file_digest(manifest)


def _blurred(entry: Entry) -> Entry:
    """What `--fill blur` makes of the same training run. Texels that it does not fill keep their exact values."""
    from ...trainer.fuse.fill import filled_by_blur
    from ...trainer.model import cubemap

    assert entry.environment is not None and entry.visibility is not None
    atlas, visibility = (
        cubemap.from_equirect(resampled(one, BLUR_ROWS)) for one in (entry.environment, entry.visibility)
    )
    filled = filled_by_blur(atlas, visibility)
    filled[..., 3] = (filled[..., :3] != atlas[..., :3]).any(-1)
    image = cubemap.to_equirect(filled, len(entry.environment))
    return replace(entry, environment=np.where(image[..., 3:] > 0.5, image[..., :3], entry.environment), viewer=None)


def _pictures(entry: Entry, truth: Truth) -> dict[str, Any]:
    pictures: dict[str, Any] = {}
    for prefix, side in (("", entry), ("true_", truth)):
        if side.environment is not None:
            pictures[prefix + "map"] = to_bytes(resampled(side.environment, PICTURE_ROWS))
        if side.visibility is not None:
            pictures[prefix + "visibility"] = np.uint8(255 * resampled(side.visibility, PICTURE_ROWS).clip(0, 1))
    if entry.viewer and truth.tests:
        view = compare_view(entry.viewer, truth.tests[len(truth.tests) // 4], background=1.0)  # the first arm's middle
        pictures |= {"view": view.image, "true_view": view.true_image, "angles": view.angles}
    return {name: picture for name, picture in pictures.items() if picture is not None}
