"""SubspaceMap's rules: one pass, a budget, no task ids, and any data."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from somlearn import SubspaceMap, load
from somlearn.base.saving import restore_state, state_of
from somlearn.continual import evaluate, fading, permuted, returning
from somlearn.continual.subspace.blocks import assign_contexts
from somlearn.continual.subspace.contexts import nearest_contexts


@parametrize_with_checks([SubspaceMap()])
def test_scikit_learn(estimator, check):
    check(estimator)


def numbers_in(value):
    if isinstance(value, dict):
        return sum(map(numbers_in, value.values()))
    return sum(map(numbers_in, value)) if isinstance(value, list) else np.size(value)


@given(cuts=st.lists(st.integers(1, 299), max_size=8, unique=True), seed=st.integers(0, 99))
def test_the_model_depends_neither_on_the_calls_nor_on_predictions_between(cuts, seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(300, 6)), np.sort(random.choice([*"abcd"], 300))[::-1]
    small = {"block_size": 20, "node_size": 10, "n_directions": 4, "budget": 600}
    in_parts = SubspaceMap(**small)
    for rows in np.split(np.arange(300), sorted(cuts)):
        assert in_parts.partial_fit(X[rows], y[rows]).predict(X[:1])[0] in y[: rows[-1] + 1]
        assert numbers_in(in_parts._state()["_learnt"]) - 1 <= in_parts.n_stored_ <= 600
    assert np.array_equal(
        in_parts.predict_proba(X), SubspaceMap(**small).fit(X, y).predict_proba(X)
    )


@pytest.mark.parametrize("order", [lambda stream, **_: stream, fading, returning])
def test_each_permutation_gets_one_context(digits, order):
    stream = order(
        permuted(digits, n_tasks=3, samples_per_task=6000, random_state=0), random_state=0
    )
    learner = SubspaceMap()
    assert evaluate(learner, stream, test_samples=10).average_accuracy > 0.93
    assert learner.n_contexts_ == 3
    assert [set(learner.context(task.test(200)[0])) for task in stream] == [{0}, {1}, {2}]
    summary = learner._summary()
    X = summary.scaling.transform(np.vstack([stream[0].test(99)[0], stream[1].test(1)[0]]))
    for rows in X, X[:99]:  # the search that is skipped, and the one that a single row needs
        plain = nearest_contexts(summary.contexts, rows)
        assert np.array_equal(assign_contexts(summary.contexts, rows)[0], plain)


def test_new_classes_do_not_displace_old_ones(digits):
    X, y = digits.X_train[:3000], digits.y_train[:3000]
    order = np.argsort(y, kind="stable")
    mixed, learner = SubspaceMap().fit(X, y), SubspaceMap().fit(X[order], y[order])
    test = digits.X_test, digits.y_test
    assert learner.score(*test) > mixed.score(*test) - 0.015
    assert learner.prototypes_.shape == (learner.n_nodes_, 784) == (len(learner.node_labels_), 784)
    assert np.mean(learner.predict(learner.prototypes_) == learner.node_labels_) == 1


def test_the_budget_holds_however_many_contexts_come(digits):
    learner = SubspaceMap(budget=80_000)
    for task in permuted(digits, n_tasks=14, samples_per_task=333, random_state=0):
        assert learner.partial_fit(*task.train()).n_stored_ <= 80_000
    assert 4 < learner.n_contexts_ < 14


@pytest.mark.parametrize("name", ["digits", "wine", "breast_cancer"])
def test_unscaled_tables_sorted_by_class_match_a_logistic_regression(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    X, scores = np.column_stack([X, np.full(len(X), 7.0)]), []
    for train, test in StratifiedKFold(shuffle=True, random_state=0).split(X, y):
        train = train[np.argsort(y[train], kind="stable")]
        models = SubspaceMap(), make_pipeline(StandardScaler(), LogisticRegression(max_iter=999))
        scores.append([each.fit(X[train], y[train]).score(X[test], y[test]) for each in models])
    ours, theirs = np.mean(scores, axis=0)
    assert ours > theirs - 0.02


@given(power=st.integers(-80, 80), shift=st.sampled_from([0, -5, 1e6]))
def test_units_and_origin_do_not_matter(power, shift):
    X, y = datasets.load_iris(return_X_y=True)
    other = (X + shift) * 10.0 ** (power + np.array([0, 3, -4, 1]))
    usual, moved = (
        SubspaceMap(block_size=37).fit(each, y).predict_proba(each) for each in (X, other)
    )
    assert np.allclose(usual, moved, atol=0.01)


@pytest.mark.parametrize("n_features", [1, 3, 120])
@pytest.mark.parametrize("n_rows", [1, 2, 700])
@pytest.mark.parametrize("value", [0, 3.5])
def test_degenerate_data_is_learnt(n_rows, n_features, value):
    X = np.full((n_rows, n_features), value)
    learner = SubspaceMap().fit(X, ["same"] * n_rows)
    assert learner.predict_proba(X[:1] + 1e90).tolist() == [[1]]
    both = np.vstack([X[:1], X[:1] + 1])
    assert learner.partial_fit(both[1:], ["once"]).predict(both).tolist() == ["same", "once"]
    assert np.isfinite(learner.novelty(both * 1e90)).all()


def test_novelty_tells_the_unseen(digits):
    known, unknown = permuted(digits, n_tasks=2, samples_per_task=2000, random_state=0)
    learner = SubspaceMap().fit(*known.train())
    assert np.median(learner.novelty(known.test()[0])) == pytest.approx(1, abs=0.3)
    assert np.median(learner.novelty(unknown.test()[0])) > 4
    X, y = datasets.load_wine(return_X_y=True)
    scores = SubspaceMap().fit(X[y < 2], y[y < 2]).novelty(X)
    assert np.median(scores[y == 2]) > 3 * np.median(scores[y < 2])


@pytest.mark.parametrize("n_rows", [7, 250, 611])
def test_a_saved_model_holds_no_row_and_a_checkpoint_goes_on_as_if_never_stopped(tmp_path, n_rows):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(700, 8))).add_prefix("p")
    y, learner = np.where(X.p0 > 0, "yes", "no"), SubspaceMap()
    learner.fit(X[:n_rows], y[:n_rows]).save(tmp_path / "model")
    content, loaded = (tmp_path / "model").read_bytes(), load(tmp_path / "model")
    assert not any(cell.tobytes() in content for cell in X.to_numpy().ravel())
    assert np.array_equal(loaded.predict_proba(X), learner.predict_proba(X))
    assert loaded.partial_fit(X[n_rows:], y[n_rows:]).score(X, y) > 0.95
    restore_state(resumed := SubspaceMap(), state_of(learner))
    whole = SubspaceMap().fit(X, y).predict_proba(X)
    for each in learner, resumed:
        assert np.array_equal(each.partial_fit(X[n_rows:], y[n_rows:]).predict_proba(X), whole)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (np.where(X > 2, np.nan, X), y), "NaN"),
        (lambda X, y: (np.ma.masked_greater(X, 2), y), "NaN"),
        (lambda X, y: (X, np.ma.masked_equal(y, 1)), "missing value in row 1"),
        (lambda X, y: (X, y, ["a", None]), "classes contains NaN"),
        (lambda X, y: (pd.DataFrame(X).astype({3: "M8[s]"}), y), r"columns \[3\]"),
        (lambda X, y: (X * 1e200, y), "beyond"),
        (lambda X, y: (X[:, 1:], y), "9 features"),
        (lambda X, y: (X[:0], y[:0]), "0 sample"),
        (lambda X, y: (X, y[1:]), "inconsistent"),
        (lambda X, y: (X, y.astype(str)), "Mix of label"),
        (lambda X, y: (X, y + 0.5), "Unknown label type"),
        (lambda X, y: (X, np.arange(600) // 6), "budget=2,000 is too small"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(spoil, message):
    X, y = np.random.default_rng(0).normal(size=(600, 10)), np.arange(600) % 2
    learner = SubspaceMap(budget=2000).fit(X, y)
    before = pickle.dumps(learner)
    with pytest.raises(ValueError, match=message):
        learner.partial_fit(*spoil(X, y))
    assert pickle.dumps(learner) == before


def test_bad_settings_are_named():
    X, learner = np.eye(784)[:2], SubspaceMap(budget=1000)
    with pytest.raises(ValueError, match=r"too small.* needs about"):
        learner.fit(X, [0, 1])
    with pytest.raises(NotFittedError, match="partial_fit"):
        learner.predict(X)
    with pytest.raises(ValueError, match="node_size"):
        SubspaceMap(node_size=1).fit(X, [0, 1])
    for name, value in ("half_life", 0), ("n_directions", "all"), ("node_size", "Auto"):
        with pytest.raises(ValueError, match=name):
            SubspaceMap(**{name: value}).fit(X, [0, 1])
    with pytest.raises(ValueError, match="settings have changed"):
        SubspaceMap().fit(X, [0, 1]).set_params(n_directions=5).partial_fit(X, [0, 1])
