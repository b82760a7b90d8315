"""The surfel stages on a GPU, and whether its scores match the CPU's: `make bench-gpu`.

    python benchmarks/gpu.py [DATASET]

Without a dataset, the Vase is rendered with 100 views at 800 px.
"""

import argparse
from pathlib import Path

from panoless.benchmarks.commands import WORK, generated, panoless, scores, timings

RESULT = WORK / "result"


def solve(title: str, dataset: Path, *options: str) -> None:
    panoless("reconstruct", dataset, "-o", RESULT, *options)
    print(f"{title:42}surfel stage {timings(RESULT)['splat']:7.1f} s, {scores(RESULT, dataset)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", nargs="?", type=Path)
    parser.add_argument("--device", default="cuda", help="that is timed")
    parser.add_argument("--steps", type=int, default=45_000, help="of the paper preset")
    parser.add_argument("--compared-steps", type=int, default=3_000, help="for which it also runs on the CPU")
    arguments = parser.parse_args()
    dataset, device = (
        arguments.dataset or generated("vase800", "vase", "--samples 16 --test-views 10"),
        arguments.device,
    )
    panoless("reconstruct", dataset, "-o", RESULT, "--device", device)  # compiles the kernels
    solve(f"standard, {device} (goal on an H100: 5 s)", dataset, "--device", device)
    solve("standard, cpu", dataset, "--device=cpu")
    paper = "--preset=paper", "--device"
    solve(f"paper, {device} (goal on an H100: 240 s)", dataset, f"--steps={arguments.steps}", *paper, device)
    for one in (device, "cpu"):
        solve(
            f"paper, {one}, {arguments.compared_steps} steps",
            dataset,
            f"--steps={arguments.compared_steps}",
            *paper,
            one,
        )


if __name__ == "__main__":
    main()
