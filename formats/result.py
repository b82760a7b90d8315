"""The names of a result folder's files, and its report. `docs/formats.md` describes their content."""

from pathlib import Path
from typing import Any

from .errors import PanoLessError
from .transforms import read_json

FORMAT_VERSION = 1

ENVIRONMENT = "environment.exr"
ENVIRONMENT_HDR = "environment.hdr"
CUBEMAP = "cubemap.exr"
VISIBILITY = "visibility.exr"
CLIPPED = "clipped.exr"
DISTANCE = "distance.exr"
CAMERAS = "cameras.json"
SURFELS = "surfels.ply"
SURFACE = "surface.npz"
MESH = "reflector.ply"
REPORT = "report.json"
REPORT_PAGE = "report.html"


def read_report(result: Path) -> dict[str, Any]:
    """The report of a result folder, once it is known to be one that this release can open."""
    if not (result / REPORT).is_file():
        raise PanoLessError(f"{result} is not a PanoLess result: it has no {REPORT}.")
    report = read_json(result / REPORT)
    version = report.get("format_version")
    if not isinstance(version, int):
        raise PanoLessError(f"{result} is not a PanoLess result: its {REPORT} has no format_version.")
    if version > FORMAT_VERSION:
        raise PanoLessError(f"{result} has format version {version}; update PanoLess to open it.")
    return report
