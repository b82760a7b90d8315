"""The comparison figures. Each shows the first seed that finished."""

from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from .plan import BASELINE
from .runs import PICTURES
from .summary import STUDY_TITLES, Line, Outcomes
from .workspace import named

STYLE = {"text.parse_math": False, "text.usetex": False, "font.size": 9, "savefig.dpi": 130}  # names stay text
ROW_INCHES = 1.7  # the height of a picture
TITLE_INCHES = 0.25  # above each picture, and for the sheet's caption
LABEL_INCHES = 0.85  # for the rows' labels and the colour bar
CHART_INCHES = 3.0  # the side of each scene's chart
ANGLE_RANGE = (0.03, 90.0)  # degrees; the scale is logarithmic, since the presets differ by orders of magnitude


@dataclass(frozen=True)
class Panel:
    """A column of a sheet."""

    heading: str
    width: int  # in heights
    layout: str  # formats the figures
    figures: tuple[tuple[str, str], ...]  # the group and name of each

    def title(self, line: Line) -> str:
        values = [line.values(group, name) for group, name in self.figures]
        return f"{self.heading}, {self.layout.format(*(one[0] for one in values))}" if all(values) else self.heading


PANELS = {
    "map": Panel("Map", 2, "{:.1f} dB on the {:.1%} seen", (("map_seen", "psnr"), ("visibility", "seen"))),
    "visibility": Panel("Visibility", 2, "{:.0%} trusted", (("visibility", "trusted"),)),
    "view": Panel("Test view", 1, "{:.1f} dB", (("views", "psnr"),)),
    "angles": Panel("Normal error", 1, "{:.2f} deg", (("normals", "mean"),)),
}


def draw_figures(outcomes: Outcomes, workspace: Path, folder: Path) -> dict[str, str]:
    """Writes the figures into `folder`, and returns each one's caption by its file name."""
    sheets = {f"{named(scene)}.png": (scene, outcomes.scene_lines(scene)) for scene in outcomes.datasets}
    for study, rows in outcomes.plan.study_rows().items():
        sheets[f"{study}.png"] = f"{STUDY_TITLES[study]} on {rows[0].scene}", outcomes.study_lines(study)
    captions = {}
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        for name, (caption, lines) in sheets.items():
            if finished := [line for line in lines if line.folder]:
                _sheet(caption, finished, workspace).savefig(folder / name)
                captions[name] = caption
        if chart := _speed_chart(outcomes):
            chart.savefig(folder / "speed.png")
            captions["speed.png"] = "PSNR on seen directions against time"
    return captions


def _sheet(caption: str, lines: list[Line], workspace: Path) -> Figure:
    """A row of pictures for the truth, and one for each line."""
    rows = []
    for line in lines:
        with np.load(workspace / str(line.folder) / PICTURES) as stored:
            pictures = dict(stored)
        rows.append((line, pictures if line.picture == "map" else {"map": pictures[line.picture]}))
    truth = {name.removeprefix("true_"): image for name, image in rows[0][1].items() if name.startswith("true_")}
    rows.insert(0, (Line("truth", []), truth))
    widths = [panel.width for panel in PANELS.values()]
    size = (ROW_INCHES * sum(widths) + LABEL_INCHES, (ROW_INCHES + TITLE_INCHES) * len(rows) + TITLE_INCHES)
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(caption)
    grid = figure.subplots(len(rows), len(PANELS), width_ratios=widths)
    errors = None
    for (line, pictures), panels in zip(rows, grid, strict=True):
        panels[0].set_ylabel(line.variant)
        for (name, panel), axes in zip(PANELS.items(), panels, strict=True):
            axes.set(xticks=[], yticks=[], frame_on=False)
            if name not in pictures:
                continue
            axes.set_title(panel.title(line), fontsize="medium")
            if name == "angles":
                errors = axes.imshow(pictures[name].clip(*ANGLE_RANGE), "inferno", LogNorm(*ANGLE_RANGE))
            else:
                axes.imshow(pictures[name])
    if errors:
        figure.colorbar(errors, ax=grid[1:, -1], label="degrees", format="%g")
    return figure


def _speed_chart(outcomes: Outcomes) -> Figure | None:
    scenes = {scene: outcomes.scene_lines(scene) for scene in outcomes.datasets}
    scenes = {scene: lines for scene, lines in scenes.items() if any(one.values("map_seen", "psnr") for one in lines)}
    if not scenes:
        return None
    figure = Figure(figsize=(LABEL_INCHES + CHART_INCHES * len(scenes), CHART_INCHES), layout="constrained")
    grid = figure.subplots(1, len(scenes), sharex=True, sharey=True, squeeze=False)[0]
    for (scene, lines), axes in zip(scenes.items(), grid, strict=True):
        share = next(share for line in lines for share in line.values("visibility", "seen"))
        axes.set(title=f"{scene}, {share:.1%} of the sphere seen", xscale="log", xlabel="seconds")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        for line in lines:
            dots = axes.plot(line.values("run", "seconds"), line.values("map_seen", "psnr"), "o", label=line.variant)
            if line.variant == BASELINE and (goal := line.mean("map_seen", "psnr")) is not None:
                axes.axhline(goal, color=dots[0].get_color(), linestyle="--", linewidth=1)
    grid[0].set_ylabel("PSNR on seen directions (dB)")
    low, high = np.log10(grid[0].get_xlim())
    grid[0].set_xlim(10 ** np.floor(low), 10 ** np.ceil(high))  # whole decades, so that both ends have a label
    grid[-1].legend()
    return figure
