"""Whether a region of a picture stands out of its surroundings in 3D, judged from a second picture and no poses.

A cloth, a mat, a door or a reflected window moves with what lies around it. An object on a table does not."""

import cv2
import numpy as np

from .views import View

SIDE = 320  # pixels; parallax of a hundredth of the picture is still plain
STEPS = (1, 2, 4)  # frames on, at which a second picture is looked for
ENOUGH_MOTION = 4.0  # pixels, as a deviation over the picture; with less, nothing has had room to show parallax
BLUR = 1.5  # pixels; takes out noise, which moves with nothing
RING = (3, 20)  # pixels from the region between which its surroundings lie
PLANES = 2  # in the surroundings: what the object stands on, and what is behind that
FEWEST_PIXELS = 50  # to fit a plane's homography to
SLIP = 1.0  # pixels by which a point of a plane may miss its place
FLOW_STRIDE = 7  # pixels between the samples of the flow, which is smooth
WINDOW = (5, 5)  # pixels over which differences are averaged
NOISE = 3.0  # 8-bit codes, after the blur


class Parallax:
    """The optical flow from one of the `views` to a later or earlier one."""

    def __init__(self, views: list[View], index: int) -> None:
        self._grey = _grey(views[index])
        onwards = 1 if 2 * index < len(views) else -1
        for step in STEPS:
            other = _grey(views[np.clip(index + onwards * step, 0, len(views) - 1)])
            self._other = cv2.resize(other, self._grey.shape[::-1])
            flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
            self._flow = flow.calc(self._grey, self._other, None)  # type: ignore[call-overload]
            if np.linalg.norm(self._flow.std((0, 1))) > ENOUGH_MOTION:
                break

    def relief(self, region: np.ndarray) -> float:
        """The share of a boolean mask, of any size, that moves with no plane of its surroundings."""
        size = self._grey.shape[::-1]
        outside = cv2.resize((~region).view(np.uint8), size, interpolation=cv2.INTER_NEAREST)
        distances = cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_3)
        around = np.argwhere((distances > RING[0]) & (distances < RING[1]))[::FLOW_STRIDE]
        unexplained = outside == 0
        for _ in range(PLANES):
            if len(around) < FEWEST_PIXELS:
                break
            places = around[:, ::-1].astype(np.float32)
            homography, inliers = cv2.findHomography(places, places + self._flow[*around.T], cv2.RANSAC, SLIP)
            if homography is None:
                break
            unexplained &= self._differs(homography)
            around = around[inliers[:, 0] == 0]
        return int(unexplained.sum()) / max(int((outside == 0).sum()), 1)

    def _differs(self, homography: np.ndarray) -> np.ndarray:
        """Where the two pictures differ by more than a small slip would make them. What is out of view does not."""
        own = self._grey.astype(np.float32)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        other = cv2.warpPerspective(
            self._other.astype(np.float32), homography, own.shape[::-1], own.copy(), flags, cv2.BORDER_TRANSPARENT
        )
        slope = np.hypot(*np.gradient(own))
        difference = own - other
        difference -= np.median(difference[::4, ::4])  # the exposure may have changed
        return cv2.blur(np.abs(difference) - SLIP * slope, WINDOW) > NOISE


def _grey(view: View) -> np.ndarray:
    return cv2.GaussianBlur(cv2.cvtColor(view.picture(SIDE), cv2.COLOR_RGB2GRAY), (0, 0), BLUR)
