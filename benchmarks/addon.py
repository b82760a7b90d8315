"""How long the add-on holds Blender's interface: when it is enabled, on each tick of a real job, and for each
operator on its result. A result folder, as an argument, is used for those in place of the job's own.

    PANOLESS_BLENDER=PYTHON_WITH_BPY python tools/in_blender.py benchmarks/addon.py [RESULT]
"""

import subprocess
import sys
import tempfile
import time

import bpy
import numpy as np
from panoless.tools.session import MODULE, module

STARTS = 7
STARTING = ("render_dataset", "check_trainer")
ENABLE = f"""
import bpy, addon_utils, time
start = time.perf_counter()
assert addon_utils.enable({MODULE!r}, default_set=True)
print(time.perf_counter() - start)
"""


def enable_seconds(*python_options: str) -> list[float]:
    """Each in a new Blender."""
    command = [sys.executable, *python_options, "-c", ENABLE]
    return [float(subprocess.check_output(command).split()[-1]) for _ in range(STARTS)]


def time_operators(result: str) -> None:
    """Those that start a job are timed until they return, and then cancelled."""
    for name in ("import_result", "add_sun", "remove_sun", "add_check_balls", "import_reflector", *STARTING):
        options = {"directory": result} if name == "import_result" else {}
        start = time.perf_counter()
        assert getattr(bpy.ops.panoless, name)(**options) == {"FINISHED"}
        print(f"{name}: {1000 * (time.perf_counter() - start):.0f} ms")
        module("panoless_addon.running").forget()


def time_a_job() -> None:
    """One press of Reconstruct Environment on the vase, polled as a window would poll it."""
    vase = module("benchmark_gen.stage").build_stage(module("benchmark_gen.recipe").load_recipe("vase"))
    running = module("panoless_addon.running")
    settings = bpy.context.scene.panoless
    running.blocks = lambda: False
    with tempfile.TemporaryDirectory() as settings.output:
        settings.reflector = vase
        settings.train_views = 24
        settings.size = 256
        start = time.perf_counter()
        bpy.ops.panoless.reconstruct_environment()
        pressing = time.perf_counter() - start
        ticks = []
        while running.busy():
            time.sleep(running.TICK_SECONDS)
            start = time.perf_counter()
            running.tick()
            ticks.append(1000 * (time.perf_counter() - start))
        assert running.job.state == "done", running.job.error
        time_operators(sys.argv[1] if sys.argv[1:] else bpy.context.scene.world.panoless.result)
    *polls, importing = ticks
    print(f"pressing the button: {1000 * pressing:.0f} ms")
    median, high, worst = np.percentile(polls, [50, 99, 100])
    print(f"{len(polls)} ticks: median {median:.2f} ms, 99th percentile {high:.2f} ms, worst {worst:.2f} ms")
    print(f"building the world at the end: {importing:.0f} ms")


if __name__ == "__main__":
    print(f"enabling: median {1000 * np.median(enable_seconds()):.1f} ms of {STARTS} starts")
    with tempfile.TemporaryDirectory() as empty:
        uncached = enable_seconds("-B", "-X", f"pycache_prefix={empty}")
    print(f"enabling with no bytecode cached: median {1000 * np.median(uncached):.1f} ms")
    time_a_job()
