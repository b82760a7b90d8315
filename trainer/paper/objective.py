"""Deferred shading and the losses: the paper's sections 3.3 to 3.5. Images are (channels, height, width)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ...formats.colour import from_srgb
from ..compute.vectors import cross, dot, length, normalised
from ..model import cubemap
from ..model.optics import reflect
from ..model.surfels import Surfels
from ..raster import Buffers
from .recipe import Recipe
from .roughness import RoughSurfels

SSIM_WINDOW, SSIM_SIGMA = 11, 1.5  # pixels; Wang et al.'s values
SSIM_C1, SSIM_C2 = 0.01**2, 0.03**2  # their stabilisers, for values from 0 to 1
TINY = 1e-6  # keeps divisions and logarithms finite
LEAST_NORMAL = 1e-4  # length of a blended normal; a shorter one is not scaled up, which bounds its gradient
EDGE_ON = 0.1  # cosine below which a plane says little about where a ray meets it


@dataclass(frozen=True)
class Target:
    """One training view, on the device."""

    image: Tensor  # (4, H, W), linear, premultiplied
    rays: Tensor  # (3, H, W), world, of depth 1
    background: Tensor  # (3, 1, 1)


def busy_window(covered: Tensor) -> tuple[slice, slice]:
    """The rows and columns around all that is `covered`. Outside them both images are the background."""
    lines = (covered.sum(axis).nonzero()[[0, -1], 0].tolist() for axis in (1, 0))
    rows, columns = (slice(max(first - SSIM_WINDOW + 1, 0), last + SSIM_WINDOW) for first, last in lines)
    return rows, columns


def surfel_features(surfels: Surfels, eye: Tensor) -> Tensor:
    """(N, 4): the albedo, and the distance from the `eye` to the surfel's plane. Rough surfels add their weight."""
    real, imaginary = F.normalize(surfels.rotations).split([1, 3], 1)
    offsets = surfels.positions - eye
    turn = imaginary.cross(offsets, 1)
    distances = offsets.add(imaginary.cross(turn, 1) - real * turn, alpha=2)[:, 2:].abs()  # Z in the surfel's frame
    weights = [surfels.map_weights()] if isinstance(surfels, RoughSurfels) else []
    return torch.cat([surfels.diffuse, distances, *weights], 1)


def surface_depth(buffers: Buffers, rays: Tensor, median_share: float) -> Tensor:
    """Equation 3. The rasteriser blends the depths of centres, which is a staircase on a slanted surface, so the
    expected depth is taken where the ray meets the blended plane."""
    facing = -(buffers.normal * rays).sum(0)
    on_plane = buffers.features[3] / facing.clamp(min=TINY)
    expected = torch.where(facing > EDGE_ON * buffers.alpha, on_plane, buffers.depth / buffers.alpha.clamp(min=TINY))
    return torch.lerp(expected, buffers.median_depth, median_share)


def depth_normals(depth: Tensor, rays: Tensor) -> Tensor:
    """Equation 4: world normals that face the camera, by central differences; zero on the border."""
    points = depth * rays
    down, right = points[:, 2:, 1:-1] - points[:, :-2, 1:-1], points[:, 1:-1, 2:] - points[:, 1:-1, :-2]
    return F.pad(torch.stack(normalised(cross(down.unbind(), right.unbind()))), (1, 1, 1, 1))


def strip_position(directions: tuple[Tensor, ...], size: int) -> tuple[Tensor, Tensor]:
    """Row and column in an atlas whose faces are stacked top to bottom."""
    face, row, column = cubemap.face_position(directions, size)
    return face * (size + 1) + row, column


def look_up(strip: Tensor, row: Tensor, column: Tensor) -> Tensor:
    """Bilinear values of a (C, 6 * (size + 1), size + 1) atlas."""
    grid = torch.stack([column * (2 / (strip.shape[2] - 1)) - 1, row * (2 / (strip.shape[1] - 1)) - 1], -1)
    return F.grid_sample(strip[None], grid[None], padding_mode="border", align_corners=True)[0]


def radiance(logits: Tensor) -> Tensor:
    """Equation 7. The sigmoid is read as sRGB, so this map holds no more than an 8-bit frame does."""
    return from_srgb(logits.sigmoid())


def ssim(first: Tensor, second: Tensor) -> Tensor:
    """The mean structural similarity over the windows that lie wholly inside."""
    steps = torch.arange(SSIM_WINDOW, device=first.device) - SSIM_WINDOW // 2
    window = torch.softmax(-0.5 * (steps / SSIM_SIGMA) ** 2, 0)
    moments = torch.cat([first, second, first * first + second * second, first * second])[None]
    if not moments.is_cuda:  # three times as fast on a CPU
        moments = moments.contiguous(memory_format=torch.channels_last)
    for shape in ((1, -1), (-1, 1)):
        moments = F.conv2d(moments, window.view(shape).repeat(moments.shape[1], 1, 1, 1), groups=moments.shape[1])
    mean, other_mean, squares, product = moments[0].contiguous().chunk(4)
    mean_product = mean * other_mean
    mean_squares = mean * mean + other_mean * other_mean
    brightness = (2 * mean_product + SSIM_C1) / (mean_squares + SSIM_C1)
    return (brightness * (2 * (product - mean_product) + SSIM_C2) / (squares - mean_squares + SSIM_C2)).mean()


def loss(buffers: Buffers, strip: Tensor, target: Target, recipe: Recipe, silhouette: Tensor) -> tuple[Tensor, Tensor]:
    """Equation 14, with the silhouette term at the given weight; and the node of the map that each pixel reflects."""
    alpha = buffers.alpha
    mask = target.image[3]
    size = strip.shape[2] - 1
    blended = buffers.normal.unbind()
    inverse_length = 1 / length(blended).clamp(min=LEAST_NORMAL)
    row, column = strip_position(reflect(target.rays.unbind(), [part * inverse_length for part in blended]), size)
    weight = buffers.features[4] if recipe.learns_roughness else alpha
    shaded = torch.minimum(buffers.features[:3] + weight * radiance(look_up(strip, row, column)), alpha)
    rendered = shaded + (1 - alpha) * target.background
    photographed = target.image[:3] + (1 - mask) * target.background
    colour = torch.lerp(F.l1_loss(rendered, photographed), 1 - ssim(rendered, photographed), recipe.ssim_share)
    from_depth = depth_normals(surface_depth(buffers, target.rays, recipe.median_share), target.rays)
    consistency = (alpha.detach() * (1 - dot(blended, from_depth.unbind()) * inverse_length)).mean()
    outline = F.binary_cross_entropy(alpha.clamp(TINY, 1 - TINY), mask)
    nodes = row.detach().round().long() * (size + 1) + column.detach().round().long()
    return colour + recipe.normal_weight * consistency + silhouette * outline, nodes
