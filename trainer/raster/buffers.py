"""What the rasteriser returns."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Buffers:
    """Sums over a pixel's fragments, weighted by their contribution and not divided by `alpha`.

    Every depth here is that of a surfel's centre along the camera's axis, not of the ray's hit on the disc.
    """

    features: Tensor  # (C, H, W)
    normal: Tensor  # (3, H, W), world, each surfel's turned to face the camera
    depth: Tensor  # (H, W); over alpha it is the expected depth
    alpha: Tensor  # (H, W)
    median_depth: Tensor  # (H, W), of the last fragment that is reached by over half the light; not weighted
    in_view: Tensor  # (N,), bool

    def cropped(self, rows: slice, columns: slice) -> Buffers:
        images = self.features, self.normal, self.depth, self.alpha, self.median_depth
        return Buffers(*(image[..., rows, columns] for image in images), in_view=self.in_view)  # type: ignore[misc]
