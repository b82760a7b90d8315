"""The one job that runs at a time, and its ties to Blender's life.

A timer polls it rather than a modal operator, which would suspend auto-save and end with the Preferences window.
"""

import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import bpy
import bpy.utils.previews

from ..formats.errors import PanoLessError
from .job import Job, Step
from .places import user_folder

TICK_SECONDS = 0.2  # smooth enough for a progress bar
BLOCKING_TICK_SECONDS = 0.05
KEPT_LOGS = 20


@dataclass
class Task:
    """What a job is for. It never holds Blender's data, which an undo would free."""

    steps: list[Step] = field(default_factory=list)
    deliver: Callable[[], str] = str  # runs after the last step, and returns what to tell the user
    cleanup: ExitStack = field(default_factory=ExitStack)  # unwound however the job ends
    folder: Path | None = None  # what it leaves on disk
    outcome: str = ""

    def scratch(self) -> Path:
        """A folder that lasts as long as the job."""
        folder = Path(tempfile.mkdtemp(prefix="panoless-", dir=bpy.app.tempdir))
        self.cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder


task: Task | None = None  # the current or the latest one
job: Job | None = None
_settled = True
_previews: bpy.utils.previews.ImagePreviewCollection | None = None
_previews_shown = 0


def busy() -> bool:
    return not _settled


def blocks() -> bool:
    """Without a window there is nobody to poll."""
    return bpy.app.background


def start(new_task: Task) -> Job:
    """In the background, this returns only when the job has ended."""
    global task, job, _settled
    log = _new_log()
    forget()
    task = new_task
    job = Job(new_task.steps, log)
    _settled = False
    if blocks():
        _wait()
    else:
        bpy.app.timers.register(tick)
    return job


def tick() -> float | None:
    """Poll the job. Returns the time until the next tick, or None when all is over."""
    global _settled, _previews_shown
    if _settled or not (task and job):
        return None
    job.poll()
    if job.previews > _previews_shown and job.active and _previews is not None:
        _previews.clear()
        _previews.load("map", str(job.preview), "IMAGE", force_reload=True)
        _previews_shown = job.previews
    if not job.active and not (job.state == "done" and bpy.app.is_job_running("RENDER")):
        _settled = True
        with task.cleanup:
            try:
                task.outcome = task.deliver() if job.state == "done" else ""
            except (PanoLessError, OSError) as error:
                job.fail(str(error))
    _redraw()
    return None if _settled else TICK_SECONDS


def preview_icon() -> int:
    return _previews["map"].icon_id if _previews else 0


@bpy.app.handlers.persistent
def forget(*_: object) -> None:
    """Stop the job, wait for its process, and clear what the panel shows."""
    global task, job, _previews_shown
    if job and busy():
        job.cancel()
        if job.state == "done":
            job.state = "cancelled"
        _wait()
    if bpy.app.timers.is_registered(tick):
        bpy.app.timers.unregister(tick)
    if _previews:
        _previews.clear()
    task = None
    job = None
    _previews_shown = 0


def register() -> None:
    global _previews
    _previews = bpy.utils.previews.new()
    bpy.app.handlers.load_pre.append(forget)


def unregister() -> None:
    global _previews
    forget()
    bpy.app.handlers.load_pre.remove(forget)
    bpy.utils.previews.remove(_previews)
    _previews = None


def _wait() -> None:
    stage = None
    try:
        while tick():
            if job and job.stage != stage and job.state == "running":
                print(f"PanoLess: {(stage := job.stage)}", flush=True)
            time.sleep(BLOCKING_TICK_SECONDS)
    except KeyboardInterrupt:
        forget()
        raise


def _new_log() -> Path:
    folder = user_folder("logs")
    for old in sorted(folder.glob("*.log"))[:-KEPT_LOGS]:
        old.unlink(missing_ok=True)
    with tempfile.NamedTemporaryFile(
        prefix=time.strftime("%Y%m%d-%H%M%S-"), suffix=".log", dir=folder, delete=False
    ) as log:
        return Path(log.name)


def _redraw() -> None:
    """Sidebars only: redrawing a whole viewport five times a second would slow a heavy scene."""
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            for region in area.regions:
                if (area.type, region.type) in (("VIEW_3D", "UI"), ("PREFERENCES", "WINDOW")):
                    region.tag_redraw()
