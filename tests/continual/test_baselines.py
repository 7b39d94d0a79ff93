"""The contract that `NearestMean`, `StreamingLDA` and `RandomFeatures` share."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.covariance import oas
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from somlearn import NearestMean, RandomFeatures, StreamingLDA, load
from somlearn.continual import evaluate, split
from somlearn.continual.learners.baselines import oracle_shrinkage

X, y = load_wine(return_X_y=True)
SMALL = {"n_components": 100, "random_state": 0}
LEARNERS = [NearestMean(), StreamingLDA(), RandomFeatures(gamma=1e-4, **SMALL)]


@pytest.fixture(params=LEARNERS, ids=lambda each: type(each).__name__)
def learner(request):
    return clone(request.param)


@pytest.mark.parametrize("model", [*LEARNERS[:2], RandomFeatures(n_components=30)], ids=repr)
def test_it_keeps_scikit_learns_conventions(model):
    check_estimator(model, on_skip=None)


def test_they_answer_as_scikit_learns_do_on_all_rows_at_once():
    assert (NearestMean().fit(X, y).predict(X) == NearestCentroid().fit(X, y).predict(X)).all()
    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1).fit(X, y)
    assert np.allclose(StreamingLDA(shrinkage=0.1).fit(X, y).predict_proba(X), lda.predict_proba(X))
    ridge = make_pipeline(RBFSampler(gamma=1e-4, **SMALL), RidgeClassifier(alpha=0.01)).fit(X, y)
    scores = clone(LEARNERS[2]).fit(X, y).decision_function(X)
    assert np.allclose(2 * scores - 1, ridge.decision_function(X))  # its targets are ±1
    assert np.isclose(oracle_shrinkage(np.cov(X.T, ddof=0), len(X)), oas(X)[1])


def test_the_order_of_the_rows_and_their_cut_into_calls_do_not_matter(learner):
    expected = clone(learner).fit(X, y).decision_function(X)
    order = np.random.default_rng(0).permutation(len(y))
    for rows in np.split(order, [1, 2, 3, 10, 100]):
        learner.partial_fit(X[rows], y[rows]).predict(X[:1])
    assert np.allclose(learner.decision_function(X), expected)


def test_it_is_saved_midway_and_goes_on_with_new_classes(learner, tmp_path):
    frame, names = pd.DataFrame(X).add_prefix("x"), np.array(["b", "c", "a"])[y]
    learner.partial_fit(frame[:100], names[:100]).predict(frame)
    learner.save(tmp_path / "model")
    both = [x.partial_fit(frame[100:], names[100:]) for x in (learner, load(tmp_path / "model"))]
    assert np.array_equal(*(each.decision_function(frame) for each in both))
    assert both[1].classes_.tolist() == ["a", "b", "c"] and both[1].score(frame, names) > 0.7


def test_a_class_that_was_only_named_is_never_predicted(learner):
    learner.partial_fit(X[y == 1], y[y == 1], classes=[0, 1, 2])
    assert set(learner.predict(X)) == {1} and learner.decision_function(X).shape == (len(X), 3)


def test_one_row_of_each_class_is_enough(learner):
    assert learner.fit(X[::70], y[::70]).score(X[::70], y[::70]) == 1


def test_a_far_origin_costs_no_precision(learner):
    near, far = (clone(learner).fit(X + shift, y).score(X + shift, y) for shift in (0, 1e9))
    assert far == pytest.approx(near, abs=0.03)


def test_a_call_that_fails_changes_nothing(learner):
    before = learner.fit(X, y).decision_function(X)
    for bad, cause in [(X * np.nan, "NaN"), (X[:, 1:], "features"), (X * 1e305, "Scale it")]:
        if cause != "Scale it" or not isinstance(learner, RandomFeatures):  # cosines are bounded
            with pytest.raises(ValueError, match=cause):
                learner.partial_fit(bad, y + 1)
    assert np.array_equal(learner.decision_function(X), before)


@pytest.mark.parametrize(
    "model", [StreamingLDA(), RandomFeatures(**SMALL | {"n_components": 400})], ids=repr
)
def test_the_defaults_need_no_scaling_of_a_table_or_of_pixels(model, digits):
    for label in range(3):
        model.partial_fit(X[::2][y[::2] == label], y[::2][y[::2] == label])
    assert model.score(X[1::2], y[1::2]) > 0.9
    stream = split(digits, classes_per_task=5, samples_per_task=800, random_state=0)
    assert evaluate(clone(model), stream).average_accuracy > 0.75


def test_a_setting_acts_at_once_or_is_refused():
    lda, features = StreamingLDA().fit(X, y), RandomFeatures(**SMALL).fit(X, y)
    assert lda.score(X, y) > lda.set_params(shrinkage=1).score(X, y)
    assert features.score(X, y) > features.set_params(ridge=1e6).score(X, y)
    with pytest.raises(ValueError, match="Call fit"):
        features.set_params(gamma=1).partial_fit(X, y)
    with pytest.raises(ValueError, match="give a gamma"):
        RandomFeatures().partial_fit(X[:1], y[:1])


def test_they_count_the_numbers_that_they_keep():
    means, scatter = 3 + 3 * 13, 13 * 14 // 2
    assert NearestMean().fit(X, y).n_stored_ == means
    assert StreamingLDA().fit(X, y).n_stored_ == means + scatter + 2 * 13  # with the ranges
