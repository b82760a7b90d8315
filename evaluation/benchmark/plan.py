"""Which runs a benchmark consists of. This module imports nothing heavy, so that the command line can read it."""

from dataclasses import dataclass, field
from pathlib import Path

from ...benchmark_gen.recipe import load_recipe, scene_names
from ...formats.errors import PanoLessError
from ...trainer.settings import ABLATIONS, Settings

STUDY_SCENES = {"ablations": "vase", "blur": "cola", "jitter": "vase"}  # where the paper makes each study
BASELINE = "paper"
JITTERS = (0.5, 1.0)  # degrees: the paper's Table S2


@dataclass(frozen=True)
class Run:
    scene: str  # its name
    preset: str
    seed: int
    ablation: str | None = None
    jitter: float = 0.0  # degrees by which each training camera is turned

    @property
    def variant(self) -> str:
        jitter = f"jitter {self.jitter:g}" if self.jitter else None
        return ", ".join(filter(None, (self.preset, self.ablation, jitter)))

    def __str__(self) -> str:
        return f"{self.scene}, {self.variant}, seed {self.seed}"


@dataclass(frozen=True)
class Plan:
    scenes: tuple[str, ...] = ("vase", "cola", "mirror")  # what the generator takes, or datasets' folders
    presets: tuple[str, ...] = ("standard", "draft", BASELINE)
    seeds: tuple[int, ...] = (0,)
    studies: tuple[str, ...] | None = None  # by default all that the presets allow
    rendering: dict[str, int] = field(default_factory=dict)  # settings of the generator
    paper_steps: int | None = None
    paper_points: int | None = None
    lpips: bool = False
    device: str = "auto"

    def __post_init__(self) -> None:
        if not (self.scenes and self.presets and self.seeds):
            raise PanoLessError("A benchmark needs a scene, a preset and a seed.")
        if len(self.sources) < len(self.scenes):
            raise PanoLessError("Two of the scenes have the same name, so the tables could not tell them apart.")
        if refused := set(self.studies or ()) - set(self._possible_studies):
            raise PanoLessError(
                f"With these presets the studies are {', '.join(self._possible_studies)}, not {min(refused)}."
            )
        for run in self.runs():
            self.settings(run)
        for scene in self.scenes:
            if not is_dataset(scene):
                load_recipe(scene, **self.rendering)

    @property
    def sources(self) -> dict[str, str]:
        """Each scene by its name, in a form that any working folder can open."""
        sources = {}
        for scene in self.scenes:
            if scene.lower() in scene_names():
                sources[scene.lower()] = scene.lower()
            else:
                path = Path(scene).resolve()
                sources[path.name if path.is_dir() else path.stem] = str(path)
        return sources

    @property
    def _possible_studies(self) -> tuple[str, ...]:
        return tuple(STUDY_SCENES) if BASELINE in self.presets else ("jitter",)

    def study_rows(self) -> dict[str, list[Run]]:
        """Each study's runs for the first seed. A study takes the paper's scene, or else the first."""
        rows = {}
        names = list(self.sources)
        seed = self.seeds[0]
        for study in self._possible_studies if self.studies is None else self.studies:
            scene = STUDY_SCENES[study] if STUDY_SCENES[study] in names else names[0]
            if study == "jitter":
                rows[study] = [Run(scene, one, seed, jitter=turn) for one in self.presets for turn in (0.0, *JITTERS)]
            else:
                ablations = ABLATIONS if study == "ablations" else ()
                rows[study] = [Run(scene, BASELINE, seed, ablation) for ablation in (None, *ablations)]
        return rows

    def main_rows(self) -> list[Run]:
        return [Run(scene, preset, self.seeds[0]) for scene in self.sources for preset in dict.fromkeys(self.presets)]

    def runs(self) -> list[Run]:
        """The quick ones first, so that a mistake shows early."""
        rows = [*self.main_rows(), *(row for rows in self.study_rows().values() for row in rows)]
        runs = dict.fromkeys(run for row in rows for run in self.repeats(row))
        return sorted(runs, key=lambda run: run.preset == BASELINE)

    def repeats(self, row: Run) -> list[Run]:
        return [Run(row.scene, row.preset, seed, row.ablation, row.jitter) for seed in dict.fromkeys(self.seeds)]

    def settings(self, run: Run) -> Settings:
        steps, points = (self.paper_steps, self.paper_points) if run.preset == BASELINE else (None, None)
        return Settings(run.preset, self.device, steps=steps, seed=run.seed, points=points, ablation=run.ablation)


def is_dataset(scene: str) -> bool:
    return scene.lower() not in scene_names() and Path(scene).is_dir()
