"""What this Python has for the trainer. It needs only the standard library, so it works when the rest does not."""

import importlib.metadata
import importlib.util
import platform
import re
import sys
import tomllib
from pathlib import Path
from typing import Any

OPTIONAL = {  # each with the extra that installs it
    "av": "footage",
    "colour-science": "footage",
    "transformers": "footage",
    "pycolmap": "colmap",
    "opencolorio": "colour",
    "gsplat": "cuda",
}


def _required() -> list[str]:
    project = Path(__file__).with_name("pyproject.toml")  # in a checkout and in the extension, but not in a wheel
    if project.is_file():
        lines = tomllib.loads(project.read_text("utf-8"))["project"]["dependencies"]
    else:
        lines = [line for line in importlib.metadata.requires("panoless") or () if "extra ==" not in line]
    return [re.split(r"[^\w.-]", line)[0] for line in lines]


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def examine() -> dict[str, Any]:
    required = _required()
    packages = {name: _version(name) for name in (*required, *OPTIONAL)}
    missing = [name for name in required if not packages[name]]
    problems = [f"Missing packages. Install them with: pip install {' '.join(missing)}"] if missing else []
    device = "none"
    if not problems:
        try:
            importlib.import_module(".trainer.reconstruction", __package__)
            device = importlib.import_module(".trainer.raster.device", __package__).describe_device()
        except Exception as error:  # a broken installation can raise anything
            problems.append(f"The trainer does not load: {error}")
    python = {"python": sys.executable, "python_version": platform.python_version()}
    return python | {"device": device, "packages": packages, "problems": problems, "ready": not problems}


def describe(findings: dict[str, Any]) -> str:
    rows = {"Python": f"{findings['python_version']} ({findings['python']})", "Device": findings["device"]}
    for name, version in findings["packages"].items():
        rows[name] = version or (
            f"not installed (optional: the {OPTIONAL[name]} extra)" if name in OPTIONAL else "MISSING"
        )
    return "\n".join([*(f"{name:24}{value}" for name, value in rows.items()), *(findings["problems"] or ["Ready."])])
