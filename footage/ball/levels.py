"""How bright the map is: as the best exposed still shows the surroundings, from every position."""

from dataclasses import replace

import numpy as np

from ...formats.colour import LUMINANCE
from .merging import Merged
from .response import Response
from .stills import Still
from .views import BallView, unwrapped

USUAL_BALL = 0.12  # the median light of a steel ball in a well exposed picture
COMPARED_HEIGHT = 48  # rows of the maps whose brightness is compared
RIM = 0.92  # radii; beyond this, reflections are too squeezed to compare


def levelled(views: list[BallView], response: Response) -> tuple[list[BallView], Still]:
    """Views in one world, all as bright as one of the first position's stills; and that still."""
    first = _comparable(views[0])
    reference = views[0].bracket.reference.still
    median = np.nanmedian(unwrapped(views[0], COMPARED_HEIGHT)[0] @ LUMINANCE) + 1e-12
    stills = [exposure.still for exposure in views[0].bracket.exposures]
    gains = {still: response.exposures[still] * still.white / reference.white for still in stills}
    chosen = min(stills, key=lambda still: abs(np.log(median * gains[still][1] / USUAL_BALL)))

    def level(view: BallView) -> BallView:
        ratios = np.ma.median(np.ma.masked_invalid(first / _comparable(view)), (0, 1)).filled(1)
        gain = (gains[chosen] * ratios).astype(np.float32)
        ball, backdrop = (Merged(m.light * gain, m.ceiling * float(gain.min())) for m in (view.ball, view.backdrop))
        return replace(view, ball=ball, backdrop=backdrop)

    return [level(view) for view in views], chosen


def _comparable(view: BallView) -> np.ndarray:
    light, passing = unwrapped(view, COMPARED_HEIGHT)
    return np.where((passing[..., None] < RIM) & (light > view.toe) & (light < view.ball.ceiling / 2), light, np.nan)
