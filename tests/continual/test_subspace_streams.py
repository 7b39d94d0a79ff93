"""SubspaceMap on streams as they really come: embeddings, wild rows, drift, dropped classes."""

import pickle
from functools import cache

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from somlearn import SubspaceMap, load
from somlearn.continual import NearestMean, permuted, plot_contexts
from somlearn.continual.subspace import estimator
from somlearn.continual.subspace.blocks import learn_block
from somlearn.lab.studies.real_data import calibration_error

X, X_TEST, Y, Y_TEST = train_test_split(*load_digits(return_X_y=True), random_state=0)


def topics(n_classes, n_rows, gap, seed=0):
    """Rows like embeddings, class by class: each class varies in a few directions of its own."""
    shape, noise = np.random.default_rng(0), np.random.default_rng(seed + 1)
    means, own = shape.normal(size=(n_classes, 1, 200)), shape.normal(size=(n_classes, 3, 200))
    rows = gap * (means + 0.5 * noise.normal(size=(n_classes, n_rows, 3)) @ own)
    rows += noise.normal(size=rows.shape)
    return rows.reshape(-1, 200), np.repeat(np.arange(n_classes), n_rows)


def test_more_classes_than_directions_are_told_apart_and_calibrated():
    train, (rows, labels) = topics(80, 15, 0.3), topics(80, 15, 0.3, seed=1)
    learner, rival = SubspaceMap(), LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.5)
    p = learner.fit(*train).predict_proba(rows)
    right = p.argmax(axis=1) == labels
    assert 0.95 > right.mean() > rival.fit(*train).score(rows, labels) - 0.01
    assert calibration_error(p.max(axis=1), right) < 0.05


def test_a_new_topic_is_no_new_context_but_unrelated_rows_are(digits):
    shared = np.random.default_rng(0).normal(size=(20, 200))
    rows, labels = topics(8, 130, 1)
    rows += 0.5 * np.random.default_rng(1).normal(size=(len(rows), 20)) @ shared
    assert SubspaceMap().fit(rows, labels).n_contexts_ == 1
    first, second = permuted(digits, n_tasks=2, samples_per_task=250, random_state=0)
    rows, labels = second.train()
    learner = SubspaceMap(budget=400_000, block_size=50).fit(*first.train())
    assert learner.partial_fit(rows, labels + 10).n_contexts_ == 2


@pytest.mark.parametrize("at", [0, 249, 500])
@pytest.mark.parametrize(("columns", "value"), [(slice(None), -9999), (27, 1e30)])
def test_a_wild_row_does_no_harm_wherever_it_comes(at, columns, value):
    rows, labels = np.insert(X[:600], at, X[0], axis=0), np.insert(Y[:600], at, Y[0])
    rows[at, columns] = value
    assert SubspaceMap().fit(rows, labels).score(X_TEST, Y_TEST) >= clean_digits() - 0.01


@cache
def clean_digits():
    return SubspaceMap().fit(X[:600], Y[:600]).score(X_TEST, Y_TEST)


def table(centres, labels):
    """Six normal features, of which the first is shifted to its class's centre."""
    rows = np.random.default_rng(0).normal(size=(len(labels), 6))
    rows[:, 0] += np.array(centres)[labels]
    return rows


TWO = np.random.default_rng(1).integers(0, 2, 3000)


@pytest.mark.parametrize("at", [[0, 1, 2, 3], [100, 101, 102, 103], [5, 300, 700, 999]])
def test_four_wild_cells_cost_at_most_a_point(at):
    rows = table([0, 4], TWO)
    clean = SubspaceMap().fit(rows[:1000], TWO[:1000]).score(rows[1000:], TWO[1000:])
    rows[at, 0] = -999
    assert SubspaceMap().fit(rows[:1000], TWO[:1000]).score(rows[1000:], TWO[1000:]) > clean - 0.01


@pytest.mark.parametrize("by_class", [0, 1, -1])
def test_a_skewed_feature_decides_as_well_as_for_the_nearest_neighbour(by_class):
    rows, order = table([0, 4], TWO), np.argsort(by_class * TWO[:1000], kind="stable")
    rows[:, 0] = np.exp(2 * rows[:, 0])
    ours, theirs = (
        each.fit(rows[order], TWO[order]).score(rows[1000:], TWO[1000:])
        for each in (SubspaceMap(), KNeighborsClassifier(1))
    )
    assert ours > theirs - 0.02


def test_a_rare_and_distant_class_is_learnt_and_does_not_blur_the_others():
    labels = np.where(np.arange(3000) % 100 == 57, 2, TWO)
    rows = table([0, 4, 100], labels)
    learner = SubspaceMap().fit(rows[:1000], labels[:1000])
    assert learner.score(rows[1057::100], labels[1057::100]) == 1
    assert learner.score(rows[1000:], labels[1000:]) > 0.96


def test_classes_of_two_rows_that_fill_the_budget_do_as_well_as_their_means():
    random = np.random.default_rng(0)
    centres, labels = random.normal(size=(2000, 24)), np.repeat(range(2000), 2)
    rows, asked = centres[labels] + 0.7 * random.normal(size=(2, 4000, 24))
    ours, theirs = (
        each.fit(rows, labels).score(asked, labels)
        for each in (SubspaceMap(budget=200_000), NearestMean())
    )
    assert ours > theirs - 0.02


def test_novelty_sees_what_lies_outside_the_basis():
    (rows, labels), (asked, truth) = topics(100, 10, 0.5), topics(100, 10, 0.5, seed=1)
    novelty = SubspaceMap().fit(rows[labels < 80], labels[labels < 80]).novelty(asked)
    nearest = pairwise_distances(asked, rows[labels < 80]).min(axis=1)
    ours, theirs = (
        np.mean(each[truth >= 80] > np.quantile(each[truth < 80], 0.95))
        for each in (novelty, nearest)
    )
    assert ours > theirs


def test_single_rows_seldom_pay_for_a_preview_and_a_new_class_counts_at_once(monkeypatch):
    learner, learnt = SubspaceMap().fit(X[:500], Y[:500]), []
    monkeypatch.setattr(estimator, "learn_block", lambda *a: learnt.append(1) or learn_block(*a))
    monkeypatch.setattr(estimator, "rows_between_tests", lambda n_rows: np.inf)
    for row, label in zip(X[500:700], Y[500:700], strict=True):
        learner.predict([row])
        learner.partial_fit([row], [label])
    assert len(learnt) <= 12
    assert learner.partial_fit([16 - X[0]], [-1]).predict([16 - X[0]]) == -1
    assert learner.score(X_TEST, Y_TEST) > 0.95


def test_features_may_turn_out_not_to_share_a_unit():
    rows = X[:500].copy()
    rows[:, 20] *= 1e-60
    rows[250:, 30:50] *= 1e3
    p = SubspaceMap().fit(rows, Y[:500]).predict_proba(rows[250:])
    assert np.isfinite(p).all() and np.mean(p.argmax(axis=1) == Y[250:500]) > 0.9


def test_a_far_class_is_not_wild():
    learner = SubspaceMap().fit(X[:250], Y[:250]).partial_fit(X[:250] + 1e4, [10] * 250)
    assert learner.predict(X_TEST[:1] + 1e4) == 10


def test_with_a_half_life_it_recovers_from_drift_as_fast_as_sgd():
    models = SubspaceMap(half_life=100), SGDClassifier(random_state=0), SubspaceMap()
    scores = []
    for model in models:
        model.partial_fit(X[:750], Y[:750], classes=range(10))
        model.partial_fit(X[750:1250], (Y[750:1250] + 1) % 10)
        scores.append(model.score(X_TEST, (Y_TEST + 1) % 10))
    assert scores[0] > max(scores[1], 0.9) and scores[2] < 0.5


def test_a_class_that_stays_away_for_many_half_lives_is_still_known(tmp_path):
    rows, labels = load_wine(return_X_y=True)
    learner = SubspaceMap(half_life=1, block_size=50).fit(rows, labels)
    learner.partial_fit(np.tile(rows[labels == 2], (30, 1)), [2] * 48 * 30).save(tmp_path / "model")
    p = load(tmp_path / "model").predict_proba(rows)
    assert np.array_equal(p, learner.predict_proba(rows)) and np.isfinite(p).all()
    assert set(learner.node_labels_) == {0, 1, 2}


@pytest.mark.parametrize("n_rows", [100, 500, 600])
def test_a_forgotten_class_is_gone_and_can_come_back(n_rows):
    rows, labels = X[:n_rows], np.array([*"abcdefghij"])[Y[:n_rows]]
    truth, learner = np.array([*"abcdefghij"])[Y_TEST], SubspaceMap().fit(rows, labels)
    others = truth != "d"
    before = learner.score(X_TEST[others], truth[others])
    assert "".join(learner.forget("d").classes_) == "abcefghij" and "d" not in learner.node_labels_
    assert learner.predict_proba(X_TEST).shape[1] == 9
    assert learner.score(X_TEST[others], truth[others]) > before - 0.01
    learner.partial_fit(rows[labels == "d"], labels[labels == "d"])
    assert learner.score(X_TEST[~others], truth[~others]) > 0.75


def test_forgetting_the_unknown_or_the_last_class_is_refused():
    learner = SubspaceMap(block_size=10).fit(X[:25], ["cat"] * 10 + ["dog"] * 15).forget("dog")
    before = pickle.dumps(learner)
    for label, message in ("cats", "Did you mean"), ("cat", "only class"):
        with pytest.raises(ValueError, match=message):
            learner.forget(label)
    assert pickle.dumps(learner) == before


@pytest.mark.parametrize("n_features", [1, 64])
def test_the_plot_has_every_node_and_class(n_features):
    learner = SubspaceMap().fit(X[:60, -n_features:], [f"${each}_" for each in Y[:60]])
    ax = plot_contexts(learner)
    ax.figure.draw_without_rendering()
    assert len(ax.collections[0].get_offsets()) == learner.n_nodes_
    assert [each.get_text() for each in ax.get_legend().texts] == list(learner.classes_)
