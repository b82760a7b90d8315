"""Whether the camera stood still, and which stills it took from each position."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from .registration import Match, detail, mapped, register, scaling
from .stills import Still

REACH = 0.15  # of the picture's longer side; a hand drifts by less during a bracket
SIDE = 256  # pixels at which pictures are compared
ALIKE = 0.6  # correlation of two pictures' detail, from which they show one view
LEAST_DETAIL = 0.3  # of the most in any picture; one with less is too dark or too bright to start a position
TREMOR = 0.04  # of the longer side; a hand that is held still drifts by less
BRACKETED = 1.3  # ratio of two stills' mean codes, which is about one stop


@dataclass(eq=False)
class Position:
    """Each warp leads from the first still's pixels to another's."""

    stills: list[Still] = field(default_factory=list)
    warps: list[np.ndarray] = field(default_factory=list)

    @property
    def drift(self) -> float:
        """How far the picture moves, as a share of its longer side."""
        size = np.array(self.stills[0].size)
        return float(np.ptp([mapped(warp, size[None] / 2) for warp in self.warps], axis=0).max() / size.max())

    @property
    def stays_put(self) -> bool:
        """Whether the drift is that of a hand. A bracket is allowed more, since a walk keeps one exposure."""
        brightnesses = [_brightness(still) * still.white ** (1 / 2.4) for still in self.stills]
        return self.drift < (2 * REACH if max(brightnesses) > BRACKETED * min(brightnesses) else TREMOR)

    def warp(self, start: Still, end: Still) -> np.ndarray:
        """(3, 3), from one still's pixels to another's."""
        return self.warps[self.stills.index(end)] @ np.linalg.inv(self.warps[self.stills.index(start)])

    def matched(self, still: Still) -> Match:
        """Against the still that is nearest in brightness, with the warp from the first."""
        index = int(np.argmin([abs(_brightness(other) - _brightness(still)) for other in self.stills]))
        if still.size != self.stills[index].size:
            return Match(np.eye(3), -1.0, 0.0)
        match = register(self.stills[index].preview.values, still.preview.values, REACH, SIDE)
        scale = max(still.preview.values.shape) / max(still.size)
        warp = scaling(1 / scale) @ match.warp @ scaling(scale) @ self.warps[index]
        return Match(warp, match.likeness, match.overlap)

    def add(self, still: Still, warp: np.ndarray) -> None:
        self.stills.append(still)
        self.warps.append(warp)


def find_positions(stills: Iterable[Still], most: int) -> list[Position] | None:
    """In the source's order. None as soon as there are more than `most`, since the camera then moves."""
    positions: list[Position] = []
    faint: list[Still] = []
    richest = 0.0
    for still in stills:
        richest = max(richest, richness := _richness(still))
        if richness <= LEAST_DETAIL * richest:
            faint.append(still)
            continue
        for weak in [
            position for position in positions if max(map(_richness, position.stills)) <= LEAST_DETAIL * richest
        ]:
            positions.remove(weak)
            faint += weak.stills
        _place(still, positions)
        if len(positions) > most:
            return None
    positions = positions or [Position([faint.pop(0)], [np.eye(3)])]
    for still in sorted(faint, key=_richness, reverse=True):
        _attach(still, positions)
    return sorted(positions, key=lambda position: min(still.order for still in position.stills))


def _place(still: Still, positions: list[Position]) -> None:
    """The still joins up all the positions that it matches, as the middle of a bracket does its two ends."""
    joined = Position([still], [np.eye(3)])
    for position, match in [(position, position.matched(still)) for position in positions]:
        if match.likeness > ALIKE:
            positions.remove(position)
            for other, warp in zip(position.stills, position.warps, strict=True):
                joined.add(other, warp @ np.linalg.inv(match.warp))
    positions.append(joined)


def _attach(still: Still, positions: list[Position]) -> None:
    """A faint still joins the position that it is most like. Where it shows nothing, that is its neighbour's."""
    matches = [position.matched(still) for position in positions]

    def merit(index: int) -> float:
        neighbour = min(positions[index].stills, key=lambda other: abs(other.order - still.order))
        gaps = abs(neighbour.order - still.order), abs(_brightness(neighbour) - _brightness(still)) / 255
        return matches[index].likeness * matches[index].overlap - 1e-5 * sum(gaps)

    best = max(range(len(positions)), key=merit)
    if matches[best].likeness == -1:
        positions.append(Position([still], [np.eye(3)]))
    else:
        positions[best].add(still, matches[best].warp)


def _brightness(still: Still) -> float:
    return float(still.preview.values[::4, ::4].mean())


def _richness(still: Still) -> float:
    return float(np.square(detail(np.ascontiguousarray(still.preview.values[::2, ::2]))).mean())
