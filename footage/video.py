"""The sharpest frames of a clip, or chosen ones. One frame is held at a time, and little else is decoded."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np

from ..formats.errors import PanoLessError
from .sources import check_enough

KEPT = 60  # frames; more hardly improve the map, and every later step takes time for each
CANDIDATES = 6  # neighbours compared for each kept frame: about one tremor of a hand
JUDGED_SIDE = 960  # pixels; at this size blur still shows, and sensor noise no longer passes for detail
MAX_FRAMES = 36_000  # ten minutes at 60 a second
MAX_SIDE = 8_192
LEAST_PRESENT = 0.9  # of the length that the file states; sound may run on a little


@dataclass(frozen=True)
class Still:
    index: int  # in the clip, from 0
    share: float  # of the clip that lies up to here
    frame: av.VideoFrame  # as stored
    pixel_aspect: float  # a stored pixel's width over its height


@dataclass(frozen=True)
class _Packets:
    """A clip's frames as they are stored, which is not the order in which they are shown."""

    times: np.ndarray  # of showing; empty in the few containers that do not say
    keys: np.ndarray  # bool: decoding can start here
    shown: np.ndarray  # bool: a phone trims a clip by hiding frames
    pixel_aspect: float

    @property
    def count(self) -> int:
        return int(self.shown.sum())


def sharpest_frames(path: Path, kept: int = KEPT) -> Iterator[Still]:
    """The sharpest near the middle of each of `kept` equal stretches."""
    with _reading(path):
        packets = _survey(path)
        check_enough(packets.count, path, "frames")
        slots = _candidates(packets, kept)
        for _, rivals in itertools.groupby(_stills(path, packets, set(slots)), lambda still: slots[still.index]):
            yield max(rivals, key=lambda still: _sharpness(still.frame))


def numbered_frames(path: Path, numbers: Iterable[int]) -> Iterator[Still]:
    """Those of the `numbers` that the clip has, in its own order."""
    with _reading(path):
        packets = _survey(path)
        yield from _stills(path, packets, {number for number in numbers if number < packets.count})


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise PanoLessError(f"{path} is truncated, damaged or not a video: {error.strerror}.") from error


def _stream(container: av.container.InputContainer) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
        raise PanoLessError(f"{container.name} holds no video that can be decoded.")
    return stream


def _open(path: Path) -> av.container.InputContainer:
    return av.open(str(path.absolute()))  # absolute, or a colon would name a protocol


def _survey(path: Path) -> _Packets:
    with _open(path) as container:
        stream = _stream(container)
        width, height = stream.codec_context.width, stream.codec_context.height
        if max(width, height) > MAX_SIDE:
            raise PanoLessError(f"{path} is {width} x {height}; the limit is {MAX_SIDE} a side.")
        stored = (packet for packet in container.demux(stream) if packet.size)
        rows = [
            (p.pts, p.is_keyframe, not p.is_discard, p.is_corrupt) for p in itertools.islice(stored, MAX_FRAMES + 1)
        ]
        if len(rows) > MAX_FRAMES:
            raise PanoLessError(f"{path} has more than {MAX_FRAMES} frames; trim it to the walk around the object.")
        times = [row[0] for row in rows if row[0] is not None]
        if not rows or any(row[3] for row in rows) or _ends_early(container, stream, times):
            raise PanoLessError(f"{path} is truncated or damaged: it holds less video than it states.")
        timed = len(set(times)) == len(rows) and container.format.name != "avi"  # whose times are those of decoding
        keys, shown = np.array([row[1:3] for row in rows]).T
        return _Packets(np.array(times if timed else []), keys, shown, float(stream.sample_aspect_ratio or 1))


def _ends_early(container: av.container.InputContainer, stream: av.VideoStream, times: list[int]) -> bool:
    if len(times) < 2 or not stream.time_base:
        return False
    stated = stream.duration or (container.duration or 0) / av.time_base / stream.time_base
    return bool(np.ptp(times) * len(times) / (len(times) - 1) < LEAST_PRESENT * stated)


def _candidates(packets: _Packets, kept: int) -> dict[int, int]:
    """For each frame that may be kept, by its index, which of `kept` equal stretches of the clip it stands for."""
    order = np.argsort(packets.times) if len(packets.times) else slice(None)
    keys = np.flatnonzero(packets.keys[order][packets.shown[order]])
    slots: dict[int, int] = {}
    for slot, stretch in enumerate(np.array_split(np.arange(packets.count), min(kept, packets.count))):
        first = stretch[max(len(stretch) - CANDIDATES, 0) // 2]
        cheap = keys[(keys >= stretch[0]) & (keys + CANDIDATES <= stretch[-1])]  # need no frames decoded before them
        first = cheap[np.abs(cheap - first).argmin()] if len(cheap) else first
        slots |= dict.fromkeys(range(first, min(first + CANDIDATES, stretch[-1] + 1)), slot)
    return slots


def _needed(packets: _Packets, wanted: np.ndarray) -> np.ndarray:
    """Which packets must be decoded for the frames shown at the `wanted` times: each back to its key frame."""
    needed = np.zeros(len(packets.times), bool)
    keys = np.flatnonzero(packets.keys)
    for position in np.flatnonzero(np.isin(packets.times, wanted)):
        earlier = keys[(keys <= position) & (packets.times[keys] <= packets.times[position])]
        needed[earlier.max(initial=0) : position + 1] = True
    return needed


def _stills(path: Path, packets: _Packets, wanted: set[int]) -> Iterator[Still]:
    times = np.sort(packets.times[packets.shown]) if len(packets.times) else None
    needed = np.ones(len(packets.keys), bool) if times is None else _needed(packets, times[list(wanted)])
    for count, frame in enumerate(_decode_runs(path, needed)):
        if frame.is_corrupt:
            raise PanoLessError(f"{path} is damaged at {frame.time or 0:.1f} s; copy it again, or trim that part off.")
        index = count if times is None else int(np.searchsorted(times, frame.pts or 0))
        if index in wanted:
            yield Still(index, (index + 1) / packets.count, frame, packets.pixel_aspect)


def _decode_runs(path: Path, needed: np.ndarray) -> Iterator[av.VideoFrame]:
    with _open(path) as container:
        stream = _stream(container)
        stream.codec_context.thread_type = "AUTO"
        stored = zip(needed, (packet for packet in container.demux(stream) if packet.size), strict=False)
        for is_needed, run in itertools.groupby(stored, lambda pair: pair[0]):
            if is_needed:
                for _, packet in run:
                    yield from stream.decode(packet)
                yield from stream.decode(None)
                stream.codec_context.flush_buffers()


def _sharpness(frame: av.VideoFrame) -> float:
    scale = min(1.0, JUDGED_SIDE / max(frame.width, frame.height))
    grey = frame.reformat(round(frame.width * scale), round(frame.height * scale), "gray", interpolation="AREA")
    return float(cv2.Laplacian(grey.to_ndarray(), cv2.CV_32F).var())
