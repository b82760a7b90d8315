"""What a result's report says about light that the frames clipped, in words for the console, the page and the panel."""

from typing import Any, NamedTuple

LEAST_CLIPPED = 1e-5  # share of the sphere; a sun and its glare clip more than this
REMEDY = "Bracket the exposure to record it."


class Remark(NamedTuple):
    text: str
    is_warning: bool  # the map's lighting may be too weak


def remark_on(report: dict[str, Any]) -> Remark | None:
    """None if the frames recorded all the light. A report from an earlier release has no `sun`."""
    sun, clipped = report.get("sun"), report.get("clipped")
    if isinstance(sun, dict):
        text = "The sun was not recorded, but inferred from the object's shadow."
        if sun.get("lower_bound"):
            return Remark(f"{text} The sky or the ground is clipped too, so it may be stronger. {REMEDY}", True)
        return Remark(text, False)
    if isinstance(clipped, int | float) and clipped > LEAST_CLIPPED:
        text = "Some light is clipped, and no shadow tells how strong it is, so the map may light a scene too dimly."
        return Remark(f"{text} {REMEDY}", True)
    return None
