"""`SOMClassifier` and `SOMRegressor`: what their nodes learn, and how they read `y`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from somlearn import SOM, SOMClassifier, SOMRegressor, load

X, y = load_iris(return_X_y=True)
HIDDEN = np.arange(150) % 5 > 0
both_kinds = pytest.mark.parametrize("kind", [SOMClassifier, SOMRegressor])


@both_kinds
def test_supervised_maps_learn_and_are_saved(kind, tmp_path):
    targets = np.array(["a", "b", "c"])[y] if kind is SOMClassifier else y
    model = kind().fit(X[::2], targets[::2])
    assert model.score(X[1::2], targets[1::2]) > 0.88
    model.save(tmp_path / "map")
    np.testing.assert_array_equal(load(tmp_path / "map").predict(X), model.predict(X))


def test_nodes_take_weighted_means_and_empty_nodes_borrow():
    settings = {"shape": (1, 3), "init": [[0], [9], [10]], "radius": 0.01, "missing": "skip"}
    X, weights = [[0], [0], [10], [np.nan]], [1, 3, 1, 50]
    regressor = SOMRegressor(**settings).fit(X, [0, 4, 7, 99], sample_weight=weights)
    assert regressor.node_values_.tolist() == [[3, 7, 7]]
    classifier = SOMClassifier(**settings).fit(X, ["a", "b", "a", "b"], sample_weight=weights)
    assert classifier.predict_proba([[0], [9]]).tolist() == [[0.25, 0.75], [1, 0]]


@both_kinds
@pytest.mark.parametrize(
    "y", [["a", None], ["a", np.nan], [1, np.nan], pd.Series([1, None], dtype="Int64")]
)
def test_a_missing_target_is_refused(kind, y):
    with pytest.raises(ValueError, match=r"y contains NaN.*row 1"):
        kind().fit([[0], [1]], y)


@both_kinds
@pytest.mark.parametrize(
    ("mark", "marked"),
    [
        (-1, np.where(HIDDEN, -1, y)),
        (-1, np.where(HIDDEN, -1, y).tolist()),
        (np.nan, np.where(HIDDEN, np.nan, y)),
        (np.nan, np.ma.array(y, mask=HIDDEN)),
        (np.nan, pd.Series(y, dtype="Int64").mask(HIDDEN)),
    ],
)
@pytest.mark.filterwarnings("error")
def test_unlabelled_rows_train_the_map_and_label_nothing(kind, mark, marked, tmp_path):
    kind(unlabelled=mark).fit(X, marked).save(tmp_path / "map")
    model = load(tmp_path / "map")
    np.testing.assert_array_equal(model.weights_, SOM().fit(X).weights_)
    by_node = pd.Series(y[~HIDDEN]).groupby(SOM().fit(X).predict(X[~HIDDEN]))
    expected = by_node.transform("mean" if kind is SOMRegressor else lambda each: each.mode()[0])
    np.testing.assert_allclose(model.predict(X[~HIDDEN]), expected)
    assert model.predict(X).min() == 0
    assert model.score(X, marked) == model.score(X[~HIDDEN], y[~HIDDEN])


@pytest.mark.parametrize(
    "container", [list, np.array, pd.Series, lambda y: pd.Series(y).astype(str)]
)
def test_minus_one_marks_rows_among_text_labels_too(container):
    labels = container([-1 if hide else "abc"[k] for hide, k in zip(HIDDEN, y, strict=True)])
    assert SOMClassifier(unlabelled=-1).fit(X, labels).classes_.tolist() == list("abc")


def test_a_minus_one_that_looks_like_a_mark_gives_a_warning():
    for labels in (y, y % 2):
        with pytest.warns(UserWarning, match="80% of the labels are -1.*unlabelled=-1"):
            SOMClassifier().fit(X, np.where(HIDDEN, -1, labels))


@pytest.mark.parametrize("labels", [np.where(HIDDEN, -1, 1), y - 1, y - 2])
@pytest.mark.filterwarnings("error")
def test_a_minus_one_that_looks_like_a_class_gives_none(labels):
    assert -1 in SOMClassifier().fit(X, labels).predict(X)


@both_kinds
@pytest.mark.parametrize(("mark", "message"), [(-1, "Every row"), ([-1], "one value")])
def test_marks_that_leave_nothing_to_learn_are_refused(kind, mark, message):
    with pytest.raises(ValueError, match=message):
        kind(unlabelled=mark).fit([[0], [1]], [-1, -1])


@pytest.mark.parametrize("mark", [None, np.nan])
def test_huge_labels_stay_apart(mark):
    labels = pd.Series(10**17 + y, dtype="Int64")
    model = SOMClassifier(unlabelled=mark).fit(X, labels.mask(HIDDEN) if mark else labels)
    assert model.classes_.tolist() == [10**17, 10**17 + 1, 10**17 + 2]
    assert model.score(X, labels) == np.mean(model.predict(X) - 10**17 == y) > 0.88


def test_dates_are_no_targets_for_a_regressor():
    with pytest.raises(ValueError, match="y holds dates"):
        SOMRegressor().fit([[0], [1]], pd.Series(pd.date_range("2020", periods=2)))


@both_kinds
def test_targets_or_weights_sorted_apart_from_their_rows_give_a_warning(kind):
    frame, backwards = pd.DataFrame(X), pd.Series(y)[::-1]
    with pytest.warns(UserWarning, match=r"y\.loc\[X\.index\]"):
        kind().fit(frame, backwards)
    with pytest.warns(UserWarning, match=r"sample_weight\.loc\[X\.index\]"):
        kind().fit(frame, y, sample_weight=backwards)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_too_many_answers_are_refused_before_training():
    rows = np.full((50_000, 1), np.nan)  # Training would have refused these.
    with pytest.raises(ValueError, match=r"200 × 200 map of 50,000 classes.* limit is 500,000,000"):
        SOMClassifier(shape=(200, 200)).fit(rows, np.arange(50_000))
    with pytest.raises(ValueError, match="limit is 500,000,000"):
        SOMRegressor(shape=(200, 200)).fit(rows[:2], np.ones((2, 50_000)))
