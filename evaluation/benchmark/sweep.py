"""Runs a plan and writes the benchmark's folder."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...formats.errors import PanoLessError
from ...formats.events import Event, Listener, ignore
from ...formats.extras import require
from ...formats.folders import staged_folder
from .datasets import DatasetJob
from .figures import draw_figures
from .plan import Plan, is_dataset
from .runner import Failure, Job, Runner, open_runner
from .runs import RunJob, source_fingerprint
from .summary import Outcomes, summarise
from .workspace import FORMAT_VERSION, REPORT, REPORT_KIND, open_workspace

TABLES = "tables.md"
RESULTS = "results.json"


def benchmark(
    plan: Plan, output: Path, scheduler: str | None = None, listener: Listener = ignore, blender: str | None = None
) -> Path:
    """Do what `output` lacks of the plan, here or on the Dask cluster at `scheduler`. Returns the tables' file."""
    output = Path(output).resolve()
    if plan.lpips and not scheduler:
        require("lpips")
    if any(output.is_relative_to(source) for source in plan.sources.values() if is_dataset(source)):
        raise PanoLessError(f"{output} is inside a dataset; choose another output folder.")
    with open_runner(scheduler, listener) as runner:
        open_workspace(output)
        scenes = [
            DatasetJob(output, name, source, plan.rendering, plan.device, blender)
            for name, source in plan.sources.items()
        ]
        datasets = dict(zip(plan.sources, _finish(runner, scenes, listener, must_succeed=True), strict=True))
        runs = plan.runs()
        jobs = [RunJob(output, run, datasets[run.scene], plan.settings(run), plan.lpips) for run in runs]
        finished = dict(zip(runs, _finish(runner, jobs, listener), strict=True))
    failures = {run: one.cause for run, one in finished.items() if isinstance(one, Failure)}
    records = {run: one for run, one in finished.items() if run not in failures}
    stale = [run for run, record in records.items() if record["source"] != source_fingerprint()]
    outcomes = Outcomes(plan, {name: one.summary for name, one in datasets.items()}, records, failures, stale)
    _write_report(outcomes, output)
    if stale:
        listener(Event("warning", f"{len(stale)} runs were made by other code; {TABLES} says how to repeat them."))
    if failures:
        raise PanoLessError(f"{len(failures)} of {len(runs)} runs failed; the rest are in {output / REPORT / TABLES}.")
    return output / REPORT / TABLES


def _finish(runner: Runner, jobs: Sequence[Job], listener: Listener, must_succeed: bool = False) -> list[Any]:
    outcomes = {}
    for index, outcome in runner(jobs):
        outcomes[index] = outcome
        if not isinstance(outcome, Failure):
            listener(Event("note", f"Ready ({len(outcomes)} of {len(jobs)}): {jobs[index]}"))
        elif must_succeed:
            raise PanoLessError(f"{jobs[index]}: {outcome.cause}")
        else:
            listener(Event("warning", f"{jobs[index]} failed: {outcome.cause}"))
        listener(Event("progress", "jobs", len(outcomes) / len(jobs)))
    return [outcomes[index] for index in range(len(jobs))]


def _write_report(outcomes: Outcomes, workspace: Path) -> None:
    results = {
        "format_version": FORMAT_VERSION,
        "plan": asdict(outcomes.plan) | {"scenes": outcomes.datasets},
        "runs": list(outcomes.records.values()),
        "failures": [asdict(run) | {"cause": cause} for run, cause in outcomes.failures.items()],
    }
    with staged_folder(workspace / REPORT, REPORT_KIND) as folder:
        (folder / RESULTS).write_text(json.dumps(results, indent=1), encoding="utf-8")
        (folder / TABLES).write_text(summarise(outcomes, draw_figures(outcomes, workspace, folder)), encoding="utf-8")
