"""The camera's response curve and each still's exposure, from how the same points look in different stills.

The pixels fix the curve and the exposures only up to a common power. EXIF's exposures settle that power where they
agree with the pixels. Otherwise it is the power that makes the steps whole, half or third stops, as a camera sets them,
or else the one that gives the midtones the contrast of sRGB.
"""

from dataclasses import dataclass
from functools import partial
from itertools import combinations

import cv2
import numpy as np
import scipy.linalg
from scipy.interpolate import BSpline

from ...formats.colour import from_srgb
from ...parallel import each
from .brackets import Bracket, Exposure
from .stills import Codes, Still

KNOTS = np.array([0, 12, 25, 45, 70, 100, 130, 160, 190, 210, 225, 238, 248, 255.0])  # codes
BASIS = BSpline(np.pad(KNOTS, 2, "edge"), np.eye(len(KNOTS) + 1), 2)
MIDTONES = (70.0, 118.0, 160.0)  # codes; the curve keeps sRGB's level at the middle one
DARKEST = 8.0  # codes; less is mostly noise
BIN = 6  # codes
SAMPLES = 25_000  # pixels of each picture that are drawn at random
HIGHLIGHTS = 2_000  # of its brightest pixels, which are added to those
CODE_SIGMA = 0.7  # codes: the error of a bin's median, however many pixels it has
BEND_SIGMA = 0.06  # of the curve's second difference from knot to knot, in log light
LISTED_SIGMA = 0.03  # log exposure; shutters and their nominal times differ by this much
WRONG = 0.2  # log exposure by which EXIF may miss the pixels before it is set aside
MEASURED = 0.1  # deviation of a log exposure, below which it can overrule EXIF
GUESSED = 1.0  # the same, below which the still is used at all
ACCUMULATED = 0.1  # share of the log ratio of two exposures that is added to `WRONG`, as errors add up along a bracket
SAME_STEP = 0.15  # stops; steps of a bracket that differ by less are one setting
CURVE_SIGMA = 2.0  # log light, of the curve about sRGB's; a weak prior
BALANCE_SIGMA = 0.05  # log gain of a channel against green; the white balance hardly changes
EXPOSURE_SIGMA = 100.0  # log exposure; only keeps a still without matches solvable
FIXED = 1e3  # weight of a row that is a constraint
OUTLIER = 2.0  # sigmas at which a match's weight is halved
REWEIGHTINGS = 6  # of the robust fit
POWERS = (0.6, 1.7)  # cameras' midtone contrasts lie between these multiples of sRGB's
DIALS = {1.0: 0.6, 1 / 2: 0.1, 1 / 3: 0.15}  # stops to a click, and the share of brackets that are set in such clicks
STEP_SIGMA = 0.012  # stops for each stop, by which a measured step errs
CONTRAST_SIGMAS = (0.04, 0.2)  # of the log of that multiple, below 1 and above
FINE = 16  # entries to a code in the curve's table


@dataclass(frozen=True)
class Response:
    correction: np.ndarray  # the spline's coefficients: log light, over that of the sRGB curve
    exposures: dict[Still, np.ndarray]  # per channel; a still that shares nothing with the others has none
    is_solved: bool
    overruled: list[str]  # the stills whose EXIF exposure the pixels contradict
    is_listed: bool  # EXIF set the scale of the exposures

    def light(self, codes: np.ndarray) -> np.ndarray:
        """As recorded, before the exposure is divided out."""
        if not self.is_solved:
            return from_srgb(codes / np.float32(255))
        table = np.arange(255 * FINE + 1) / FINE
        table = np.maximum.accumulate(from_srgb(table / 255) * np.exp(BASIS(table) @ self.correction))
        return np.float32(table).take((codes * FINE + 0.5).astype(np.int32), mode="clip")


@dataclass(frozen=True)
class Matches:
    """Codes that mean the same light in two stills, a row for each."""

    stills: np.ndarray  # (N, 2), indices
    channels: np.ndarray  # (N,)
    codes: np.ndarray  # (N, 2)
    sigmas: np.ndarray  # (N,), of the log ratio of their light


def solve_response(brackets: list[Bracket]) -> Response:
    stills = [exposure.still for bracket in brackets for exposure in bracket.exposures]
    matches = _matches(brackets, stills)
    references = [stills.index(bracket.reference.still) for bracket in brackets]
    owners = np.repeat(references, [len(bracket.exposures) for bracket in brackets])
    listed = np.log([(still.listed_exposure or np.nan) / still.white for still in stills])
    is_linear = any(still.is_linear for still in stills)
    correction, logs, sigmas = _solved(matches, owners, np.full(len(stills), np.nan), is_linear)
    measured = np.where(sigmas < MEASURED, logs[:, 1], np.nan)
    believed = _believed(listed, measured, owners, is_linear)
    is_listed = bool(np.isfinite(believed).any())
    steps = believed if is_listed or is_linear else _in_usual_steps(measured, owners)
    correction, logs, sigmas = _solved(matches, owners, steps, is_linear)
    is_known = sigmas < GUESSED
    is_solved = not is_linear and bool(np.ptp(logs[is_known]) > 2 * WRONG)
    exposures = {still: np.exp(log) for still, log, known in zip(stills, logs, is_known, strict=True) if known}
    is_overruled = np.isfinite(listed) & np.isnan(believed) & (np.bincount(owners)[owners] > 1)
    overruled = [stills[index].name for index in np.flatnonzero(is_overruled)]
    return Response(correction, exposures, is_solved, overruled, is_listed)


def _believed(listed: np.ndarray, measured: np.ndarray, owners: np.ndarray, is_linear: bool) -> np.ndarray:
    """The largest set of listed log exposures that are one power of the `measured` ones. The rest become NaN.

    An exposure that the pixels could not measure is believed with them."""
    best = np.zeros(len(listed), bool)
    both = np.flatnonzero(np.isfinite(listed + measured))
    steps = [
        (listed[a] - listed[b], measured[a] - measured[b]) for a, b in combinations(both, 2) if owners[a] == owners[b]
    ]
    powers = [1.0] if is_linear else [rise / run for rise, run in steps if abs(run) > WRONG]
    for power in sorted(powers, key=lambda power: abs(power - 1)):
        agreeing = np.zeros(len(listed), bool)
        for owner in np.unique(owners[both]) if POWERS[0] < power < POWERS[1] else ():
            members = both[owners[both] == owner]
            offsets = listed[members] - power * measured[members]
            distances = np.abs(listed[members] - listed[members, None])
            near = np.abs(offsets - offsets[:, None]) < WRONG + ACCUMULATED * distances
            agreeing[members] = near[near.sum(1).argmax()] & (near.sum(1).max() > 1)
        best = max(best, agreeing, key=np.count_nonzero)
    if len(steps) and np.count_nonzero(best) <= len(both) / 2:
        return np.full(len(listed), np.nan)
    return np.where(best | np.isnan(measured) | (not steps), listed, np.nan)


def _in_usual_steps(measured: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The `measured` log exposures, rescaled to lie on the likeliest of `DIALS`. All NaN if none is likely."""
    known = np.isfinite(measured)
    steps = np.concatenate([np.diff(np.sort(measured[known & (owners == owner)])) for owner in np.unique(owners)])
    steps = np.sort(steps[steps > WRONG]) / np.log(2)
    kinds = [kind.mean() for kind in np.split(steps, np.flatnonzero(np.diff(steps) > SAME_STEP) + 1) if len(kind)]
    contrasts = np.geomspace(0.85, 1.5, 200)
    stops = np.array(kinds) / contrasts[:, None]
    prior = np.exp(-0.5 * (np.log(contrasts) / np.where(contrasts < 1, *CONTRAST_SIGMAS)) ** 2)
    odds = np.zeros_like(contrasts)
    for click, share in DIALS.items():
        sigmas = STEP_SIGMA * (1 + stops)
        densities = np.exp(-0.5 * ((stops - click * np.rint(stops / click)) / sigmas) ** 2) / (
            np.sqrt(2 * np.pi) * sigmas
        )
        odds += share * prior * (click * densities).prod(1)
    is_likely = bool(kinds) and odds.sum() > (1 - sum(DIALS.values())) * prior.sum()
    return measured / contrasts[odds.argmax()] if is_likely else np.full(len(measured), np.nan)


def _solved(
    matches: Matches, owners: np.ndarray, listed: np.ndarray, is_linear: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Robust least squares for the curve's coefficients and the (stills, 3) log exposures, and their deviations."""
    knots = len(BASIS.c)
    count = len(owners)
    curve = np.eye(knots, knots + 3 * count)
    gains = np.eye(3 * count, knots + 3 * count, knots).reshape(count, 3, -1)
    logs = np.log(from_srgb(matches.codes / 255))
    greens = gains[:, 1]
    sides = BASIS(matches.codes.clip(0, 255)) @ curve - gains[matches.stills, matches.channels[:, None]]
    low, middle, high = BASIS(MIDTONES) @ curve
    priors = [
        (np.diff(curve, 2, 0) / BEND_SIGMA, 0),
        (curve * (10 * FIXED if is_linear else 1 / CURVE_SIGMA), 0),
        (FIXED * middle, 0),
        (FIXED * gains[np.unique(owners)], 0),
        ((gains - greens[:, None]) / BALANCE_SIGMA, 0),
        (greens / EXPOSURE_SIGMA, 0),
    ]
    pairs = [(a, b) for a, b in combinations(np.flatnonzero(np.isfinite(listed)), 2) if owners[a] == owners[b]]
    priors += [((greens[a] - greens[b]) / LISTED_SIGMA, (listed[a] - listed[b]) / LISTED_SIGMA) for a, b in pairs]
    if not any(abs(listed[a] - listed[b]) > WRONG for a, b in pairs):
        priors.append((FIXED * (high - low), 0))
    rows = np.vstack([np.reshape(row, (-1, curve.shape[1])) for row, _ in priors])
    targets = np.concatenate([np.full(np.size(row) // curve.shape[1], target) for row, target in priors])
    data = (sides[:, 0] - sides[:, 1]) / matches.sigmas[:, None]
    wanted = (logs[:, 1] - logs[:, 0]) / matches.sigmas
    weights = np.ones(len(data))
    for _ in range(REWEIGHTINGS):
        normal = rows.T @ rows + (data.T * weights) @ data
        solution = scipy.linalg.solve(normal, rows.T @ targets + data.T @ (weights * wanted), assume_a="pos")
        weights = 1 / (1 + ((data @ solution - wanted) / OUTLIER) ** 2)
    sigmas = np.sqrt(np.diag(np.linalg.inv(normal))[knots + 1 :: 3])
    return solution[:knots], solution[knots:].reshape(count, 3), sigmas


def _matches(brackets: list[Bracket], stills: list[Still]) -> Matches:
    rows = [np.empty((0, 6))]
    for bracket in brackets:
        first = stills.index(bracket.exposures[0].still)
        samples = np.concatenate(
            [
                _samples(each(partial(part, reference=bracket.reference), bracket.exposures))
                for part in (Exposure.preview_on, Exposure.ball_on)
            ],
            -1,
        )
        pairs = [(a, b) for a, b in combinations(range(len(samples)), 2) if b - a <= 2]
        for a, b in pairs:
            for channel in range(3):
                found = _binned(samples[a][channel], samples[b][channel])
                found = found[(found[:, :2] < [stills[first + a].ceiling, stills[first + b].ceiling]).all(1)]
                rows.append(np.column_stack([np.tile([first + a, first + b, channel], (len(found), 1)), found]))
    table = np.vstack(rows)
    return Matches(table[:, :2].astype(int), table[:, 2].astype(int), table[:, 3:5], table[:, 5])


def _samples(pictures: list[Codes]) -> np.ndarray:
    """(pictures, 3, 2, N): for each channel, the codes of some pixels and how rough they are there. The brightest
    are among them, since the darkest exposures show nothing else.

    Those beyond a still's edge are NaN. Clipped ones stay, since leaving them out would bias the medians."""
    brightness = np.sum([picture.values[..., 1] for picture in pictures], 0).ravel()
    brightest = np.argpartition(brightness, max(len(brightness) - HIGHLIGHTS, 0))[-HIGHLIGHTS:]
    chosen = np.union1d(brightest, np.random.default_rng(0).integers(len(brightness), size=SAMPLES))

    def sampled(picture: Codes) -> np.ndarray:
        roughness = cv2.morphologyEx(picture.values, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        values, roughness = (image.reshape(-1, 3)[chosen].T for image in (picture.values, roughness))
        values[:, (picture.clipped.ravel()[chosen] > 0) & (values[1] == 0)] = np.nan
        return np.stack([values, roughness], 1)

    return np.array(each(sampled, pictures))


def _binned(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """(bins, 3): two stills' median codes among the smoother pixels of each brightness, and their `Matches.sigmas`.

    Binning by the sum of both codes keeps either one's noise from biasing the other."""
    total = one[0] + other[0]
    rows = []
    usable = np.flatnonzero(np.isfinite(total) & (total > 3 * DARKEST))
    usable = usable[np.argsort(total[usable])]
    for members in np.split(usable, np.flatnonzero(np.diff(total[usable] // (2 * BIN))) + 1) if len(usable) else ():
        roughness = one[1, members] + other[1, members]
        smooth = members[roughness <= np.median(roughness)]
        codes = np.median(one[0, smooth]), np.median(other[0, smooth])
        if min(codes) > DARKEST:
            error = np.hypot(CODE_SIGMA, (2 + 0.15 * np.median(roughness)) / np.sqrt(len(smooth)))
            rows.append((*codes, error * np.hypot(*(2.4 / (np.array(codes) + 14)))))  # by the sRGB curve's slope
    return np.reshape(rows, (-1, 3))
