"""The job runner and the lifeline, with small scripts in the trainer's place."""

import sys

import pytest
import studio
from bl_ext.user_default.panoless.panoless_addon import job as job_module
from bl_ext.user_default.panoless.panoless_addon.job import Job, Step

PRELUDE = f"""
import json, pathlib, runpy, sys, time
def say(kind, text, fraction=None): print(json.dumps(dict(kind=kind, text=text, fraction=fraction)))
lifeline = runpy.run_path({str(studio.INSTALLED / "formats" / "lifeline.py")!r})["exit_with_stdin"]
"""


def step(script, share=1.0):
    return Step("Starting", [sys.executable, "-c", PRELUDE + script], share)


def finished(job):
    studio.wait_for(lambda: not job.active, job.poll)
    return job


def test_steps_share_one_bar_and_events_survive_noise(tmp_path):
    noisy = "print('x' * 100_000); print('{broken'); sys.stdout.buffer.write(b'\\xff\\n'); say('warning', 'café')"
    waiting = "say('preview', 'a.png'); say('progress', 'Aligning', 0.5); sys.stdin.read()"
    job = Job([step(noisy, 3), step(waiting, 1)], tmp_path / "log")
    studio.wait_for(lambda: job.stage == "Aligning", job.poll)
    assert (job.fraction, job.warnings, job.previews) == (0.875, ["café"], 1) and job.seconds_left is not None
    job.cancel()
    assert finished(job).state == "cancelled"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("say('error', 'Too few views.'); print('goodbye'); sys.exit(1)", "Too few views."),
        (
            "import no_such_package",
            "Starting stopped with code 1. ModuleNotFoundError: No module named 'no_such_package'",
        ),
    ],
)
def test_a_failure_names_its_cause_and_ends_the_job(tmp_path, script, cause):
    marker = tmp_path / "ran"
    job = finished(Job([step(script), step(f"pathlib.Path({str(marker)!r}).touch()")], tmp_path / "log"))
    assert (job.state, job.error) == ("failed", cause) and not marker.exists()


def test_a_missing_program_fails_the_job(tmp_path):
    job = Job([Step("Starting", [tmp_path / "python"], 1)], tmp_path / "log")
    assert job.state == "failed" and job.error.startswith(f"Cannot start {tmp_path / 'python'}")


@pytest.mark.parametrize(
    ("script", "cleans_up"),
    [
        ("lifeline()\ntry:\n say('progress', 'Busy')\n while True: time.sleep(0.01)\nfinally: print('tidy')", True),
        ("say('progress', 'Busy')\ntry: time.sleep(1000)\nfinally: print('tidy')", False),
    ],
)
def test_cancel_asks_first_and_then_kills(tmp_path, monkeypatch, script, cleans_up):
    monkeypatch.setattr(job_module, "KILL_SECONDS", 1000 if cleans_up else 0)
    job = Job([step(script)], tmp_path / "log")
    studio.wait_for(lambda: job.stage == "Busy", job.poll)
    job.cancel()
    assert finished(job).state == "cancelled"
    assert ("tidy" in job.log.read_text().splitlines()) == cleans_up


def test_the_lifeline_ends_a_process_that_ignores_the_interrupt(tmp_path, monkeypatch):
    monkeypatch.setattr(job_module, "KILL_SECONDS", 1000)
    script = "lifeline()\nwhile True:\n try: say('progress', 'Busy'); time.sleep(1000)\n except KeyboardInterrupt: pass"
    job = Job([step(script)], tmp_path / "log")
    studio.wait_for(lambda: job.stage == "Busy", job.poll)
    job.cancel()
    assert finished(job).state == "cancelled"
