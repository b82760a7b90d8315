"""gsplat's 2DGS contract in plain torch: the truth for both back ends, in values and (by autograd) gradients."""

import numpy as np
import torch
import torch.nn.functional as F
from panoless.formats.camera import Camera
from panoless.trainer.raster import Buffers

IMAGES = ("features", "normal", "depth", "alpha", "median_depth")


def rasterise(positions, rotations, scales, opacities, features, camera):
    axes, origin, intrinsics = (positions.new_tensor(a) for a in (camera.axes, camera.position, camera.intrinsics))
    w, imaginary = F.normalize(rotations, dim=1)[:, None].split([1, 3], -1)
    basis = torch.eye(3).to(positions)[None]
    turned = basis + 2 * torch.linalg.cross(imaginary, torch.linalg.cross(imaginary, basis) + w * basis)
    spans = torch.cat([turned[:, :2] * scales[..., None], (positions - origin)[:, None]], 1)
    rows = intrinsics @ axes.T @ spans.mT
    normals = -turned[:, 2] * (turned[:, 2] * spans[:, 2]).sum(1, keepdim=True).sign()
    depths = rows[:, 2, 2]
    signs = rows.new_tensor([1, 1, -1])
    signs = (signs / (signs * rows[:, 2] ** 2).sum(1, keepdim=True))[:, None]
    centres = (signs * rows[:, :2] * rows[:, 2:]).sum(2)
    radii = (3.33 * (centres**2 - (signs * rows[:, :2] ** 2).sum(2)).clamp(min=1e-4).sqrt()).ceil()
    size = rows.new_tensor([camera.width, camera.height])
    in_view = (depths > 0.01) & ((centres + radii > 0) & (centres - radii < size)).all(1)
    order = depths.argsort(stable=True)

    def touching(left, top):
        corner = rows.new_tensor([left, top])
        return order[(in_view & ((centres + radii > corner) & (centres - radii < corner + 16)).all(1))[order]]

    blended = torch.cat([features, normals, depths[:, None]], 1)
    image = blend(centres, rows, opacities, blended, camera.width, camera.height, touching)
    return Buffers(image[:-6], image[-6:-3], *image[-3:], in_view)


def blend(centres, rows, opacities, blended, width, height, touching):
    """Planes of the `blended` values, whose last is the depth, and of alpha and the median depth.

    `touching(left, top)` gives a tile's surfels, front to back."""

    def tile(left, top):
        corner = rows.new_tensor([left, top])
        near = touching(left, top)
        if not len(near):
            return rows.new_zeros(blended.shape[1] + 2, 16, 16)
        pixels = torch.cartesian_prod(*[torch.arange(16).to(rows) + 0.5] * 2).flip(1)[:, None] + corner
        planes = pixels[..., None] * rows[near, 2:] - rows[near, :2]
        hit = torch.linalg.cross(planes[:, :, 0], planes[:, :, 1])
        on_disc, on_screen = (hit[..., :2] / hit[..., 2:]).square().sum(2), (pixels - centres[near]).square().sum(2)
        alpha = (opacities[near] * torch.exp(-0.5 * torch.minimum(on_disc, 2 * on_screen))).clamp(max=0.999)
        alpha = alpha * (alpha >= 1 / 255)
        behind = (1 - alpha).cumprod(1)
        before = behind / (1 - alpha)
        weight, depth = alpha * before * (behind > 1e-4), blended[near, -1]
        rank = ((before > 0.5) & (weight > 0)) * torch.arange(1, len(near) + 1).to(rows.device)
        median = F.pad(depth, (1, 0))[rank.amax(1)]
        return torch.cat([(weight @ blended[near]).T, torch.stack([weight.sum(1), median])]).view(-1, 16, 16)

    tiles = [[tile(left, top) for left in range(0, width, 16)] for top in range(0, height, 16)]
    return torch.cat([torch.cat(row, 2) for row in tiles], 1)[:, :height, :width]


def random_surfels(seed, count, sizes=(0.003, 0.3), channels=3):
    """Float32 surfels of all sizes and opacities around the origin; some are behind the camera of `oblique_camera`."""
    rng = np.random.default_rng(seed)
    positions = rng.normal(0, 0.6, (count, 3))
    positions[:2] = [[6, 2, 3], [0, 9, 0]]
    scales = np.exp(rng.uniform(*np.log(sizes), (count, 2)))
    opacities = rng.uniform(-0.05, 1.2, count).clip(0.001, 1)
    arrays = positions, rng.normal(size=(count, 4)), scales, opacities, rng.normal(size=(count, channels))
    return [torch.tensor(array, dtype=torch.float32) for array in arrays]


def oblique_camera(width, height):
    forward = -np.array([3, 1, 1.5]) / 3.5
    right = np.cross(forward, [0.1, 0, 1])
    right /= np.linalg.norm(right)
    camera = Camera(np.eye(4), width, height, (1.3 * width, 1.2 * width), (0.47 * width, 0.55 * height))
    return camera.posed(np.stack([right, np.cross(forward, right), forward], 1), -3.5 * forward)
