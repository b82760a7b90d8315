"""Clicks through the add-on in a real window on a virtual screen, and saves screenshots into a folder.

The bpy wheel has no window, so this uses Debian 12's:

    apt-get install blender python3-numpy python3-openimageio xvfb xauth
"""

import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from panoless.tools import extension

HERE = Path(__file__).parent
WIDTH, HEIGHT = 1500, 950

if __name__ == "__main__":
    output = Path(sys.argv[1]).absolute()
    profile = extension.ROOT / "build" / "profile-window"
    for folder in (output / "runs", profile):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    addon = profile / "scripts" / "addons" / "panoless"
    zipfile.ZipFile(extension.build(extension.chosen_blender(), profile)).extractall(addon)
    with (addon / "__init__.py").open("a") as file:
        file.write('\nbl_info = {"name": "PanoLess", "blender": (3, 4, 0), "category": "Lighting"}\n')
    shim = shlex.quote(str(HERE / "old_blender.py"))
    (profile / "blender").write_text(f'#!/bin/sh\nexec blender --python {shim} "$@"\n')
    (profile / "blender").chmod(0o755)

    screen = ["xvfb-run", "-a", "-s", f"-screen 0 {WIDTH}x{HEIGHT}x24"]
    window = ["--factory-startup", "--enable-event-simulate", "--window-geometry", "0", "0", str(WIDTH), str(HEIGHT)]
    command = [*screen, profile / "blender", *window, "--python", HERE / "clicks.py", "--", output, sys.executable]
    # Blender takes the first Python on the path for its own.
    environment = os.environ | {"BLENDER_USER_RESOURCES": str(profile), "PATH": "/usr/bin:/bin"}
    sys.exit(subprocess.run(list(map(str, command)), env=environment).returncode)
