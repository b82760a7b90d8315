"""The surroundings' blocks: the shell's mean inverse depth, its relief about that mean, and a change to the ground."""

from dataclasses import replace
from functools import cache

import numpy as np
import scipy.sparse

from ..solver.blocks import Block, Blocks, Prior
from . import cubemap
from .hits import Hits
from .surroundings import FAR, GROUND, SHELL, SHELL_SIZE, Surroundings

NODES, NODE_OF = np.unique(cubemap.owners(SHELL_SIZE), return_inverse=True)  # a node that faces share counts once
INVERSE_DEPTH = Prior(sigma=(0.1,), evidence=0.002, coarsest_map=1, is_positive=True)
PLANE = Prior(sigma=(0.1,), coarsest_map=32)
RELIEF = 0.15  # sigma between neighbouring nodes, as a share of the mean's sigma
LIMITS = (-0.05, 0.9)  # of a node; it may dip below 0, so that noise averages out
FARTHEST = 0.002  # surroundings beyond it shift no reflection by more than a texel


@cache
def _relief_stiffness() -> np.ndarray:
    """The summed squares of the differences between neighbouring nodes, and of the nodes' sum, as a matrix."""
    grid = NODE_OF.reshape(FAR.shell.shape[:3])
    eye = scipy.sparse.eye_array(len(NODES), format="csr")
    steps = (eye[nodes[:, 1:].ravel()] - eye[nodes[:, :-1].ravel()] for nodes in (grid, grid.swapaxes(1, 2)))
    return np.sum([(step.T @ step).toarray() for step in steps], 0) + 1e4


def blocks() -> Blocks:
    return {
        "inverse depth": Block(INVERSE_DEPTH, np.zeros(1)),
        "relief": Block(INVERSE_DEPTH, np.zeros(len(NODES)), stiffness=_relief_stiffness()),
        "ground": Block(PLANE, np.zeros(3)),
    }


def measured(inverse_depth: float) -> Blocks:
    """The mean, where a search has found it. Blurred maps would only draw it towards the props."""
    prior = replace(INVERSE_DEPTH, evidence=0, coarsest_map=32)
    mean = Block(prior, np.array([inverse_depth]), np.array(prior.sigma))
    return {"inverse depth": mean, "relief": replace(blocks()["relief"], prior=prior)}


def tied(solved: Blocks) -> Blocks:
    """The relief is free as far as the mean is, and keeps every node within the limits."""
    mean, relief = solved["inverse depth"], solved["relief"]
    sigma = None if mean.sigma is None else RELIEF * mean.sigma.clip(max=INVERSE_DEPTH.sigma)
    value = (mean.value + relief.value).clip(*LIMITS) - mean.value
    return solved | {"relief": replace(relief, sigma=sigma, value=value)}


def atlas_of(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32)[NODE_OF].repeat(4).reshape(FAR.shell.shape)


def corrected(found: Surroundings, solved: Blocks) -> Surroundings:
    """With the blocks' shell, and their change to the ground."""
    values = solved["inverse depth"].value + solved["relief"].value
    shell = atlas_of(values) if values.mean() > FARTHEST else FAR.shell
    return found._replace(shell=shell, ground=found.ground + solved["ground"].value)


def columns(solved: Blocks, hits: Hits, per_inverse_depth: np.ndarray) -> dict:
    """The Jacobian of each block. The last rows are those of the `hits`, and any before them end nowhere."""
    first = len(per_inverse_depth) - len(hits.layer)
    on_shell, on_ground = (per_inverse_depth[first:] * (hits.layer == layer) for layer in (SHELL, GROUND))
    found: dict = {"inverse depth": np.pad(on_shell, (first, 0))[:, None]}
    if on_ground.any():
        found["ground"] = np.pad(on_ground[:, None] * hits.direction, ((first, 0), (0, 0)))
    if solved["relief"].is_held and not solved["relief"].value.any():
        return found
    shares = cubemap.interpolation_matrix(hits.direction, SHELL_SIZE)
    parts = shares.data * on_shell.repeat(4), NODE_OF[shares.indices], np.pad(shares.indptr, (first, 0))
    return found | {"relief": scipy.sparse.csr_array(parts, shape=(len(per_inverse_depth), len(NODES)))}
