"""Scores as Markdown tables, padded so that they also read well in a terminal."""

import re
import statistics
from collections.abc import Sequence
from typing import Any

# A figure's heading, the factor that it is shown with, and its decimals.
FIGURES = {
    "psnr": ("PSNR", 1, 2),
    "ssim": ("SSIM", 1, 3),
    "lpips": ("LPIPS", 1, 3),
    "l1": ("L1", 1, 4),
    "mean": ("Mean (deg)", 1, 3),
    "median": ("Median", 1, 3),
    "rmse": ("RMSE", 1, 3),
    "under_5": ("Under 5 (%)", 100, 1),
    "under_11.25": ("Under 11.25", 100, 1),
    "under_22.5": ("Under 22.5", 100, 1),
    "irradiance_error": ("Irradiance error (%)", 100, 1),
    "rms_stops": ("RMS (stops)", 1, 2),
    "key_light_degrees": ("Key light (deg)", 1, 2),
    "trusted": ("Trusted (%)", 100, 1),
    "seen": ("Seen (%)", 100, 1),
    "precision": ("Precision (%)", 100, 1),
    "recall": ("Recall (%)", 100, 1),
    "rotation_degrees": ("Rotation error (deg)", 1, 3),
    "seconds": ("Seconds", 1, 1),
}
# The tables of one evaluation: each has a row for some groups of figures.
SECTIONS = {
    "Images": {
        "map": "Map, whole image",
        "map_seen": "Map, seen directions",
        "map_trusted": "Map, trusted directions",
        "views": "Views, whole image",
        "views_object": "Views, object only",
    },
    "Normals": {"normals": "Test views"},
    "HDR lighting": {"lighting": "Whole sphere", "lighting_seen": "Seen directions"},
    "Visibility": {"visibility": "By solid angle"},
    "Cameras": {"cameras": "Training views"},
}
# The groups that are scored under a mask, and that mask's name among the visibility's figures.
MASKS = {"map_seen": "seen", "lighting_seen": "seen", "map_trusted": "trusted"}
ABSENT = "-"


def as_text(words: str) -> str:
    """A user's words, such that Markdown shows them as they are, on one line."""
    printable = "".join(letter if letter.isprintable() else " " for letter in words)
    return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", printable)


def cell(figure: str, values: Sequence[float]) -> str:
    """The mean, and the standard deviation if there are several values."""
    _, factor, decimals = FIGURES[figure]
    spread = f" +/- {factor * statistics.stdev(values):.{decimals}f}" if len(values) > 1 else ""
    return f"{factor * statistics.fmean(values):.{decimals}f}{spread}" if values else ABSENT


def table(headings: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1) -> str:
    """The first `labels` columns are words, and the rest figures. A column without any figure is left out."""
    columns = [column for column in zip(headings, *rows, strict=True) if set(column[1:]) != {ABSENT}]
    padded = []
    for index, (heading, *cells) in enumerate(columns):
        width = max(map(len, (heading, *cells, "---")))
        pad = str.ljust if index < labels else str.rjust
        rule = "-" * (width - 1) + ("-" if index < labels else ":")
        padded.append([pad(text, width) for text in (heading, rule, *cells)])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*padded, strict=True))


def _row(scores: dict[str, Any], group: str, label: str) -> list[str]:
    if group in MASKS:
        label += f" ({cell('seen', [scores['visibility'][MASKS[group]]])} % of the sphere)"
    return [label, *(cell(name, [scores[group][name]] if name in scores[group] else []) for name in FIGURES)]


def describe(scores: dict[str, Any]) -> str:
    """One evaluation, for people."""
    parts = []
    for title, groups in SECTIONS.items():
        rows = [_row(scores, group, label) for group, label in groups.items() if group in scores]
        if rows:
            parts.append(table([title, *(heading for heading, _, _ in FIGURES.values())], rows))
    used = scores["protocol"]
    facts = []
    if "map_height" in used:
        facts.append(f"Maps at {2 * used['map_height']} x {used['map_height']}.")
    if "aligned" in used:
        facts.append("The result was aligned by its cameras.")
    if "gain" in used:
        facts.append(f"The map was multiplied by {', '.join(f'{gain:.3f}' for gain in used['gain'])}.")
    if used["test_views"]:
        facts.append(f"Test views: {used['test_views']}, over {used['background']}.")
    return "\n\n".join([*parts, " ".join(facts)])
