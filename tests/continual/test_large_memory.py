"""GEM by tiles takes the plain steps, whatever the sizes and the number of threads."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from somlearn import GEM
from somlearn.base.kernels import WIDTH
from somlearn.base.threads import give_cores, map_in_order
from somlearn.continual.fast import tiles
from somlearn.continual.fast.tiles import multiply, pair_rows


@given(st.integers(1, 1100), st.integers(1, 20), st.sampled_from([0, 0.1, 1]))
def test_the_paired_product_is_the_dense_one(n_rows, n_columns, density):
    random = np.random.default_rng(n_rows)
    matrix = random.random((n_rows, n_columns), np.float32)
    matrix *= random.random(matrix.shape) < density
    tile = random.random((n_columns, WIDTH), np.float32)
    out = np.full((n_rows, WIDTH), np.nan, np.float32)
    multiply(pair_rows(matrix), tile, out)
    assert np.allclose(out, matrix @ tile)


def trained(n_features, n_classes, **settings):
    random = np.random.default_rng(0)
    learner = GEM(memory=600, n_tasks=4, learning_rate=0.05, random_state=0, **settings)
    for task, n_rows in (0, 150), (1, 97), (2, 131), (0, 23):
        X = random.normal(size=(n_rows, n_features)) * (random.random((n_rows, n_features)) < 0.6)
        y = (np.digitize(X[:, 0], [-0.5, 0, 0.5]) + task) % n_classes
        learner.partial_fit(X, y, classes=range(n_classes), task=task)
    return learner


@pytest.mark.parametrize("strength", [0, 0.5])
@pytest.mark.parametrize(
    ("n_features", "n_classes", "hidden"), [(1, 2, 5), (6, 3, 32), (5, 11, 170), (140, 4, 33)]
)
def test_the_steps_are_the_plain_ones(n_features, n_classes, hidden, strength, monkeypatch):
    monkeypatch.setattr("somlearn.continual.learners.gem.gram_project", tiles.tiled_project)
    fast, plain = (
        trained(n_features, n_classes, hidden=hidden, strength=strength, algorithm=algorithm)
        for algorithm in ("fast", "plain")
    )
    torch.testing.assert_close(fast._weights, plain._weights, rtol=0, atol=1e-4)


def test_the_number_of_threads_changes_nothing(monkeypatch):
    monkeypatch.delattr("somlearn.continual.learners.gem.gram_project")
    alone = trained(5, 3, hidden=170)
    used = set()
    monkeypatch.setattr(
        tiles, "map_in_order", lambda *given: used.add(given[2]) or map_in_order(*given)
    )
    with give_cores(2):
        in_a_job = trained(5, 3, hidden=170)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    for learner in in_a_job, trained(5, 3, hidden=170):
        torch.testing.assert_close(learner._weights, alone._weights, rtol=0, atol=0)
    assert used == {2, 3}
