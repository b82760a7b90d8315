"""The job that prepares a scene: it renders one that is not a dataset yet, and fingerprints the files."""

from dataclasses import dataclass
from pathlib import Path

from ...benchmark_gen.options import render
from ...formats.errors import PanoLessError
from ...formats.events import Listener
from ...formats.folders import LITTER, file_digest
from ...formats.paths import find_image
from ...formats.photos import read_photo
from ...formats.transforms import find_transforms, read_transforms
from ..truth import read_truth
from .plan import is_dataset
from .workspace import DATASETS, claimed, fingerprint, named


@dataclass(frozen=True)
class Dataset:
    folder: Path
    content: str  # a fingerprint of its files
    summary: str


@dataclass(frozen=True)
class DatasetJob:
    workspace: Path
    name: str
    source: str
    rendering: dict[str, int]
    device: str
    blender: str | None = None

    def __str__(self) -> str:
        return self.name

    def __call__(self, listener: Listener) -> Dataset:
        with claimed(self.workspace, DATASETS, named(self.name, self.rendering)) as folder:
            if is_dataset(self.source):
                return _examined(Path(self.source))
            device = "cpu" if self.device == "cpu" else "auto"
            render(self.source, folder, self.rendering, device, self.blender, listener)
            return _examined(folder)


def _examined(folder: Path) -> Dataset:
    truth = read_truth(folder)
    training = read_transforms(find_transforms(folder))
    images = [image for frame in training if (image := find_image(folder / frame.file_path))]
    if not images:
        raise PanoLessError(f"{folder} has none of its training frames, such as {training[0].file_path!r}.")
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name not in LITTER)
    inside = [(path.relative_to(folder).as_posix(), file_digest(path)) for path in files]
    outside = [file_digest(image) for image in images if not image.resolve().is_relative_to(folder)]
    height, width = read_photo(images[0]).colour.shape[:2]
    summary = f"{len(images)} training and {len(truth.tests)} test views of {width} x {height} pixels"
    return Dataset(folder, fingerprint(inside, outside), summary)
