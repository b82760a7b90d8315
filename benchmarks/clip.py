"""A 4K clip of a walk past a mirror ellipsoid in a room, from the tests' ray tracer."""

import importlib
import sys
from pathlib import Path

import av
import cv2
import numpy as np
from panoless.benchmarks.commands import WORK

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("tests", "tests/footage")]
analytic, walks = map(importlib.import_module, ("analytic", "walks"))

WIDTH, HEIGHT = 3840, 2160
TRACED = 1280  # pixels across; the frames are enlarged from that
VIEWS = 60
REPEATS = 5  # of each view, which makes ten seconds at 30 frames a second


def clip() -> Path:
    path = WORK / "walk.mp4"
    scratch = WORK / "unfinished.mp4"
    if path.exists():
        return path
    walk = walks.Walk(views=VIEWS, size=TRACED, span=40, distance=7.5, room=12, backdrop="world", tint=(0.6, 0.6, 0.6))
    margin = (TRACED - TRACED * HEIGHT // WIDTH) // 2
    with av.open(str(scratch), "w") as container:
        stream = container.add_stream("libx264", 30, {"crf": "18", "preset": "veryfast"}, width=WIDTH, height=HEIGHT)
        assert isinstance(stream, av.VideoStream)
        for pose in walk.poses():
            codes = (255 * analytic.srgb(walk.trace(pose, fine=1)[0][margin:-margin]) + 0.5).astype(np.uint8)
            picture = cv2.resize(codes, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC).astype(np.uint8)
            for _ in range(REPEATS):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode(None))
    return scratch.rename(path)
