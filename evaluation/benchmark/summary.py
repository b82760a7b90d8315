"""A benchmark's records as one Markdown page."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files
from pathlib import PurePosixPath
from statistics import fmean

from ...trainer.paper.recipe import Recipe
from ..evaluate import Scores
from ..tables import ABSENT, FIGURES, as_text, cell, table
from .plan import BASELINE, Plan, Run
from .runs import Record

PUBLISHED = tomllib.loads(files(__package__).joinpath("published.toml").read_text("utf-8"))
OTHER_DATA = "published, other data"
LEAST_EFFECT = 0.1  # dB: the paper's own two runs of Vase differ by this much (Tables 1 and S2)
STUDY_TITLES = {"ablations": "Ablations", "blur": "Visibility blur", "jitter": "Pose jitter"}
PUBLISHED_TABLES = {
    "ablations": "Table 3, on its Vase",
    "blur": "Table S1, on its Cola",
    "jitter": "Table S2, on its Vase",
}

Column = tuple[str, str, str]  # a heading, and the group and name of its figure


def _columns(group: str, names: str, prefix: str = "") -> list[Column]:
    return [(prefix + FIGURES[name][0], group, name) for name in names.split()]


IMAGE = "psnr ssim lpips l1"
SEEN_SHARE: Column = ("Seen (% of sphere)", "visibility", "seen")  # stands beside every score on seen directions
STUDY_COLUMNS = [
    *_columns("map_seen", "psnr", "Seen "),
    SEEN_SHARE,
    *_columns("map", IMAGE),
    *_columns("views", "psnr", "Views "),
    ("Normals (deg)", "normals", "mean"),
]
TABLES = {
    "Overview": [*STUDY_COLUMNS, *_columns("run", "seconds")],
    "Maps, seen directions": [
        SEEN_SHARE,
        *_columns("map_seen", IMAGE),
        *_columns("lighting_seen", "irradiance_error rms_stops key_light_degrees"),
    ],
    "Normals": _columns("normals", "mean median rmse under_5 under_11.25 under_22.5"),
    "Views": _columns("views", IMAGE) + _columns("views_object", "psnr", "Object "),
    "Visibility": _columns("visibility", "seen trusted precision recall"),
}


@dataclass(frozen=True)
class Line:
    """One row of a table, and of a figure."""

    variant: str
    repeats: list[Scores]  # one for each seed that finished
    folder: str | None = None  # of the first of those
    picture: str = "map"

    def values(self, group: str, name: str) -> list[float]:
        return [scores[group][name] for scores in self.repeats if name in scores.get(group, {})]

    def mean(self, group: str, name: str) -> float | None:
        return fmean(values) if (values := self.values(group, name)) else None

    def cells(self, columns: list[Column]) -> list[str]:
        return [cell(name, self.values(group, name)) if self.repeats else ABSENT for _, group, name in columns]


@dataclass(frozen=True)
class Outcomes:
    plan: Plan
    datasets: dict[str, str]  # each scene's summary
    records: dict[Run, Record]
    failures: dict[Run, str]
    stale: list[Run]  # made by other code than this

    def line(self, row: Run, blurred: bool = False) -> Line:
        records = [self.records[run] for run in self.plan.repeats(row) if run in self.records]
        folder = records[0]["folder"] if records else None
        if blurred:
            return Line(f"{row.variant}, blurred", [record["blurred"] for record in records], folder, "blurred")
        return Line(row.variant, [one["scores"] | {"run": {"seconds": one["seconds"]}} for one in records], folder)

    def scene_lines(self, scene: str) -> list[Line]:
        return [self.line(row) for row in self.plan.main_rows() if row.scene == scene]

    def study_lines(self, study: str) -> list[Line]:
        rows = self.plan.study_rows()[study]
        return [*map(self.line, rows), *(self.line(row, blurred=True) for row in rows if study == "blur")]


def summarise(outcomes: Outcomes, figures: dict[str, str]) -> str:
    """`figures` holds the caption of each picture beside the page."""
    parts = ["# Benchmark", _conditions(outcomes), *_problems(outcomes)]
    for title, columns in TABLES.items():
        parts += _section(title, _scene_table(outcomes, columns))
    parts += _section("How much sooner than `paper` its final PSNR is passed", _speed_table(outcomes))
    for study, rows in outcomes.plan.study_rows().items():
        source = f"Changes are in whole-image PSNR. Published figures are from the paper's {PUBLISHED_TABLES[study]}."
        parts += [f"## {STUDY_TITLES[study]} on {as_text(rows[0].scene)}", source, _study_table(outcomes, study)]
    parts += _section("Figures", "\n\n".join(f"![{as_text(caption)}]({name})" for name, caption in figures.items()))
    return "\n\n".join(parts) + "\n"


def _section(title: str, body: str) -> list[str]:
    return [f"## {title}", body] if body else []


def _conditions(outcomes: Outcomes) -> str:
    plan = outcomes.plan
    records = outcomes.records.values()
    facts = [f"{as_text(scene)}: {summary}." for scene, summary in outcomes.datasets.items()]
    if plan.rendering:
        facts.append(f"Generator settings: {', '.join(f'`{name}` {value}' for name, value in plan.rendering.items())}.")
    if BASELINE in plan.presets:
        steps = Recipe.steps if plan.paper_steps is None else plan.paper_steps
        facts.append(f"`paper`: {steps:,} steps from {plan.paper_points or Recipe.points:,} points.")
    heights = sorted({rows for record in records if (rows := record["scores"]["protocol"].get("map_height"))})
    if heights:
        facts.append(f"Maps are compared at {' or '.join(map(str, heights))} rows: whole, unless a heading says seen.")
    facts.append(
        f"Seeds: {', '.join(map(str, plan.seeds))}. With several, a cell is their mean +/- standard deviation."
    )
    if hardware := "; ".join(sorted({record["hardware"] for record in records})):
        facts.append(f"Seconds are a whole reconstruction's, less compiling ({hardware}).")
    facts.append(
        f'Rows marked "{OTHER_DATA}" quote Das, Veeraraghavan and Boominathan (ECCV 2026). Their meshes, HDRIs and '
        "schedule differ from these, so they are context and no comparison."
    )
    return "\n".join(f"- {fact}" for fact in facts)


def _problems(outcomes: Outcomes) -> list[str]:
    lines = [f"{run} failed, and is in no table: {cause}" for run, cause in outcomes.failures.items()]
    lines += [f"{run}: {warning}" for run, record in outcomes.records.items() for warning in record["warnings"]]
    for run in outcomes.stale:
        folder = PurePosixPath(outcomes.records[run]["folder"]).parent
        lines.append(f"{run} was made by other code. Delete {folder} to repeat it.")
    return _section("Problems", "\n".join(f"- {as_text(line)}" for line in lines))


def _scene_table(outcomes: Outcomes, columns: list[Column]) -> str:
    rows = []
    for scene, source in outcomes.plan.sources.items():
        quoted = [Line(OTHER_DATA, [PUBLISHED["scenes"][source]])] if source in PUBLISHED["scenes"] else []
        for line in (*outcomes.scene_lines(scene), *quoted):
            if set(line.cells(columns)) != {ABSENT}:
                rows.append([as_text(scene), line.variant, *line.cells(columns)])
    return table(["Scene", "Preset", *(heading for heading, _, _ in columns)], rows, labels=2) if rows else ""


def _speed_table(outcomes: Outcomes) -> str:
    """Compares finished runs only; intermediate maps do not count."""
    rows = []
    for scene in outcomes.datasets:
        lines = {line.variant: line for line in outcomes.scene_lines(scene) if line.repeats}
        if baseline := lines.pop(BASELINE, None):
            for line in lines.values():
                seconds = [cell("seconds", one.values("run", "seconds")) for one in (line, baseline)]
                sooner = [_sooner(line, baseline, group) for group in ("map_seen", "map")]
                rows.append([as_text(scene), line.variant, *seconds, *line.cells([SEEN_SHARE]), *sooner])
    headings = ["Scene", "Preset", "Seconds", "Seconds of paper", SEEN_SHARE[0]]
    headings += ["Sooner, seen directions", "Sooner, whole image"]
    return table(headings, rows, labels=2) if rows else ""


def _sooner(line: Line, baseline: Line, group: str) -> str:
    reached = line.mean(group, "psnr")
    goal = baseline.mean(group, "psnr")
    if reached is None or goal is None:
        return ABSENT
    ratio = fmean(baseline.values("run", "seconds")) / fmean(line.values("run", "seconds"))
    return f"{ratio:.1f} times" if reached >= goal else "not passed"


def _study_table(outcomes: Outcomes, study: str) -> str:
    quoted = [Line(variant, [scores]) for variant, scores in PUBLISHED[study].items()]
    expected = _changes(quoted)
    rows = []
    for data, lines in (("here", outcomes.study_lines(study)), (OTHER_DATA, quoted)):
        changes = _changes(lines)
        for line in lines:
            change = changes.get(line.variant)
            published = expected.get(line.variant) if data == "here" else None
            agrees = ABSENT if change is None or published is None else _agreement(change, published)
            shown = ABSENT if change is None else f"{change:+.2f}"
            rows.append([line.variant, data, *line.cells(STUDY_COLUMNS), shown, agrees])
    headings = [
        "Variant",
        "Data",
        *(heading for heading, _, _ in STUDY_COLUMNS),
        "Change (dB)",
        "Same sign as published",
    ]
    return table(headings, rows, labels=2)


def _agreement(change: float, published: float) -> str:
    return "no effect" if abs(change) < LEAST_EFFECT else "yes" if change * published > 0 else "no"


def _changes(lines: list[Line]) -> dict[str, float]:
    """Each variant's whole-image PSNR, less that of its plain preset."""
    psnrs = {line.variant: psnr for line in lines if (psnr := line.mean("map", "psnr")) is not None}
    presets = {variant: variant.partition(",")[0] for variant in psnrs if "," in variant}
    return {variant: psnrs[variant] - psnrs[preset] for variant, preset in presets.items() if preset in psnrs}
