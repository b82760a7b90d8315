"""The solver on random problems that mean nothing, against dense linear algebra."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from analytic import normalised
from panoless.trainer.solver.blocks import Block, Prior
from panoless.trainer.solver.gauss_newton import SplinePrior, System, solve
from panoless.trainer.solver.jacobian import FusedRows
from panoless.trainer.solver.skyline import PANEL, Skyline
from shapes import ELLIPSOID

ROWS, VIEWS, GRID = 6000, 5, (6, 6, 6)
SHAPES = {"wide": (VIEWS, 7), "narrow": (VIEWS, 3), "pair": (2,), "single": (1,), "field": (30,)}


class Problem:
    """Blocks of every structure, with more columns to a view than one register holds."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.skyline = Skyline.narrowest(np.ones(GRID, bool))
        first = np.ravel_multi_index(rng.integers(0, 3, (3, ROWS)), GRID).astype(np.int32)
        views = rng.integers(0, VIEWS, ROWS, np.int32)
        self.rows = FusedRows(first, rng.normal(size=(ROWS, 64)).astype(np.float32), views, np.empty((ROWS, 0)))
        self.columns = {name: rng.normal(size=(ROWS, shape[-1])).astype(np.float32) for name, shape in SHAPES.items()}
        self.columns["field"] = scipy.sparse.csr_array(self.columns["field"] * (rng.random((ROWS, 30)) < 0.1))
        self.eliminated = np.linalg.qr(rng.normal(size=(ROWS, 4)))[0].astype(np.float32)
        support = first[:, None] + np.ravel_multi_index(np.indices((4, 4, 4)).reshape(3, -1), GRID)
        self.dense = {"spline": np.zeros((ROWS, np.prod(GRID)))}
        np.put_along_axis(self.dense["spline"], support, self.rows.spline, 1)
        for name, part in self.columns.items():
            part = part.toarray() if name == "field" else part
            own = np.eye(VIEWS)[views][:, :, None] if len(SHAPES[name]) == 2 else 1
            self.dense[name] = (own * part[:, None]).reshape(ROWS, -1)

    def solve(self, residual, blocks):
        eliminated = scipy.sparse.csr_array(self.eliminated)
        system = System(residual.astype(np.float32), self.rows, self.columns, eliminated, slice(None), ROWS)
        count = self.skyline.count
        prior = SplinePrior(self.skyline, 4 * scipy.sparse.eye_array(count, format="csr"), np.zeros(count), 100.0)
        return solve(system, prior, blocks, np.arange(VIEWS, dtype=np.int32) // 2)


@pytest.mark.parametrize("seed", range(3))
def test_a_step_is_the_least_squares_solution_with_the_eliminated_block_free(seed):
    problem = Problem(seed)
    residual = problem.rng.normal(size=ROWS)
    blocks = {n: Block(Prior(), 0.1 * problem.rng.normal(size=s), np.array([0.05])) for n, s in SHAPES.items()}
    change, found = problem.solve(residual, blocks)
    jacobian = np.hstack([*problem.dense.values(), problem.eliminated])
    values = np.concatenate([np.zeros(change.size), *(block.value.ravel() for block in blocks.values()), np.zeros(4)])
    precisions = np.concatenate([np.full(change.size, 4), np.full(len(values) - change.size - 4, 400), np.zeros(4)])
    step = np.linalg.solve(jacobian.T @ jacobian + np.diag(precisions), jacobian.T @ residual - precisions * values)
    ours = np.concatenate([change.ravel(), *(block.value.ravel() for block in found.values())])
    np.testing.assert_allclose(ours, (values + step)[:-4], atol=2e-4)


@pytest.mark.parametrize("needed", ["wide", "pair", "single"])
def test_a_block_is_freed_only_if_the_data_need_it_and_held_again_once_they_do_not(needed):
    problem = Problem(0)
    truth, noise = problem.rng.normal(size=SHAPES[needed]), problem.rng.normal(size=ROWS)
    blocks = {name: Block(Prior((1.0,), evidence=0.01), np.zeros(shape)) for name, shape in SHAPES.items()}
    residual = noise + problem.dense[needed] @ truth.ravel()
    blocks = problem.solve(residual, blocks)[1]
    assert [name for name, block in blocks.items() if not block.is_held] == [needed]
    blocks = problem.solve(residual, blocks)[1]
    np.testing.assert_allclose(blocks[needed].value, truth, atol=0.12)
    for _ in range(2):
        blocks = problem.solve(noise - problem.dense[needed] @ blocks[needed].value.ravel(), blocks)[1]
    assert all(block.is_held and not block.value.any() for block in blocks.values())


def test_a_step_keeps_the_gauge():
    problem = Problem(1)
    gauge = problem.rng.normal(size=(2, *SHAPES["wide"]))
    blocks = {name: Block(Prior(), np.zeros(shape), np.ones(1)) for name, shape in SHAPES.items()}
    blocks["wide"] = Block(Prior(), np.zeros(SHAPES["wide"]), np.ones(1), gauge=gauge)
    value = problem.solve(problem.dense["wide"] @ (gauge[0].ravel() + 1), blocks)[1]["wide"].value
    assert np.abs(np.tensordot(gauge, value)).max() < 1e-4 < 0.5 < value.mean()


def test_the_skyline_solves_like_a_dense_matrix():
    rng = np.random.default_rng(0)
    skyline = Skyline.narrowest(np.abs(ELLIPSOID.coefficients) < 0.03)
    nodes = np.argwhere(skyline.unknown >= 0)[np.argsort(skyline.unknown[skyline.unknown >= 0])]
    lower = np.tril(rng.normal(size=(len(nodes),) * 2) * (np.abs(nodes[:, None] - nodes).max(-1) <= 3))
    matrix, entries = lower + np.tril(lower, -1).T + 40 * np.eye(len(nodes)), np.zeros(skyline.size, np.float32)
    rows, columns = np.nonzero(np.tril(matrix))
    entries[skyline.column_offsets[columns] + PANEL * rows] = matrix[rows, columns]
    indefinite = entries.copy()
    indefinite[skyline.column_offsets[PANEL] + PANEL * PANEL] = -1
    with pytest.raises(np.linalg.LinAlgError):  # and no thread is left waiting for that panel
        skyline.factorise(indefinite, 0)
    factor, right = skyline.factorise(entries, 0), normalised(rng.normal(size=(len(nodes), 3)))
    assert len(factor.panels) > 3 and skyline.size < 0.6 * matrix.size
    np.testing.assert_allclose(factor.backward(factor.forward(right)), np.linalg.solve(matrix, right), atol=1e-6)
