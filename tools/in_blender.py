"""Runs a script in Blender, with a fresh zip installed into a clean profile.

python tools/in_blender.py SCRIPT [ARGUMENT...]
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from panoless.tools import extension


def run(script: Path, *arguments: str | Path) -> None:
    """Exits if the script fails. A script always has the same profile, so the trainer's kernels stay cached."""
    blender = extension.chosen_blender()
    profile = extension.ROOT / "build" / f"profile-{script.stem}"
    shutil.rmtree(profile, ignore_errors=True)
    archive = extension.build(blender, profile, sys.platform)
    command = blender.command(Path(__file__).with_name("session.py"), archive, sys.executable, script, *arguments)
    if status := subprocess.run(command, env=os.environ | {"BLENDER_USER_RESOURCES": str(profile)}).returncode:
        sys.exit(status)


if __name__ == "__main__":
    run(Path(sys.argv[1]), *sys.argv[2:])
