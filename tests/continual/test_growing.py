"""GrowingSOMLP on streams as they come, and with a network of the user's."""

import pickle
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.utils.estimator_checks import check_estimator
from torch import nn

from somlearn import GrowingSOMLP, load
from somlearn.continual import compare, evaluate, fading, permuted, returning, rotated, split

SMALL = GrowingSOMLP(hidden=20, shape=(3, 3), n_directions=8, random_state=0)


def small(**settings):
    return clone(SMALL).set_params(**settings)


def contexts(*numbers, n_rows=600, seed=0):
    """Rows of 16 features. Context k is shifted along feature k + 1, and odd ones swap labels."""
    random, k = np.random.default_rng(seed), np.repeat(numbers, n_rows)
    X, y = random.normal(size=(len(k), 16)), random.integers(2, size=len(k))
    X[:, 0] += 6 * y
    return X + 10 * np.eye(16)[k + 1], (y + k) % 2


def cnn(seed=0):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        layers = nn.Conv2d(1, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(), nn.Dropout(0.1)
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(96, 2))


def images(X):
    return X.reshape(-1, 1, 4, 4)


X, y = contexts(0, 1, 2)
X_test, y_test = contexts(0, 1, 2, n_rows=100, seed=1)


def test_scikit_learns_checks():
    check_estimator(small(), on_skip=None)


@pytest.mark.parametrize("order", [None, returning, fading])
def test_tasks_may_begin_within_a_block_return_or_fade(digits, order):
    stream = permuted(digits, n_tasks=3, samples_per_task=2130, random_state=0)
    learner = GrowingSOMLP(random_state=0)
    result = evaluate(learner, order(stream, random_state=0) if order else stream, test_samples=1)
    assert result.average_accuracy > 0.85
    assert 3 <= learner.n_patches_ <= (4 if order is fading else 3)
    assert len({np.bincount(learner.patch(task.test(100)[0])).argmax() for task in stream}) == 3


def test_classes_may_come_unannounced(digits):
    learner, stream = (
        GrowingSOMLP(random_state=0),
        split(digits, samples_per_task=600, random_state=0),
    )
    names = np.array(list("jihgfedcba"))
    for task in stream:
        rows, labels = task.train()
        learner.partial_fit(rows, names[labels])
    assert learner.n_patches_ == 5 and learner.score(digits.X_test, names[digits.y_test]) > 0.88


def test_an_open_patch_takes_a_new_class():
    learner = (
        small().partial_fit(X[:500], np.zeros(500, int)).partial_fit(*contexts(0, n_rows=3000))
    )
    assert learner.n_patches_ == 1 and learner.score(X_test[:100], y_test[:100]) > 0.95


@pytest.mark.parametrize("network", [None, cnn()], ids=["built in", "cnn"])
def test_neither_the_calls_nor_questions_nor_saving_change_the_result(network, tmp_path):
    whole = small(network=network).partial_fit(images(X), y).predict_proba(images(X_test))
    learner, given = small(network=network), {"network": cnn(seed=1)} if network else {}
    for rows in np.split(np.arange(len(y)), [1, 249, 251, 610, 1500]):
        learner.partial_fit(images(X[rows]), y[rows]).predict(images(X_test))
        learner.save(tmp_path / "model")
        learner = load(tmp_path / "model", **given)
    assert np.array_equal(learner.predict_proba(images(X_test)), whole)
    assert np.mean(whole.argmax(axis=1) == y_test) > (0.6 if network else 0.95)


@pytest.mark.parametrize(
    "change",
    [
        lambda X: 255 * X,
        lambda X: 1e-30 * X,
        lambda X: X + 1e9,
        lambda X: X * 10.0 ** np.arange(16),
    ],
)
def test_the_scale_of_the_inputs_does_not_matter(change):
    usual = small().fit(X, y).predict_proba(X_test)
    assert np.allclose(small().fit(change(X), y).predict_proba(change(X_test)), usual, atol=0.01)


def test_a_raw_table_of_few_rows_sorted_by_class():
    wines, kinds = load_wine(return_X_y=True, as_frame=True)
    assert (
        GrowingSOMLP(random_state=0).fit(wines[::2], kinds[::2]).score(wines[1::2], kinds[1::2])
        > 0.9
    )


@pytest.mark.parametrize("row", [0, 249, 600, 900])
@pytest.mark.parametrize("value", [-999, 1e300])
def test_a_wild_row_opens_no_patch_and_does_no_harm(row, value):
    wild = X.copy()
    wild[row] = value
    learner = small().fit(wild, y)
    assert learner.n_patches_ == 3 and learner.score(X_test, y_test) > 0.95


def test_a_wild_row_that_waits_alone_does_no_harm():
    learner = small().fit(X[:500], y[:500]).partial_fit(np.full((1, 16), -1e6), [0])
    assert learner.score(X_test[:100], y_test[:100]) > 0.95


@pytest.mark.parametrize("n_features", [1, 2, 300])
@pytest.mark.parametrize("draw", ["standard_normal", "lognormal"])
def test_the_threshold_follows_the_data(n_features, draw):
    rows = getattr(np.random.default_rng(0), draw)(size=(8000, n_features))
    learner = small().fit(rows, rows[:, 0] > 1)
    assert learner.n_patches_ == 1
    assert learner.partial_fit(rows[:500] + rows.std(), rows[:500, 0] > 1).n_patches_ == 2


def test_contexts_with_the_same_mean_are_told_apart():
    rows, labels = contexts(0, n_rows=1500)
    rows = np.pad(rows - rows.mean(axis=0), [(0, 0), (0, 64)])
    assert small().fit(rows, labels).partial_fit(rows[:, ::-1], labels).n_patches_ == 2


def test_when_the_budget_is_spent_a_patch_is_shared_or_a_twin_gives_way():
    shared = small(max_patches=2).fit(*contexts(0, 1, 2, 2, 2))
    assert shared.n_patches_ == 2 and shared.score(X_test[200:], y_test[200:]) > 0.8
    twins = (
        small(max_patches=2).fit(X[:500], y[:500]).partial_fit(X[:250] + np.eye(16)[9] * 3, y[:250])
    )
    assert twins.n_patches_ == 2
    twins.partial_fit(X[600:1200], y[600:1200])
    assert twins.n_patches_ == 2 and twins.score(X_test[:200], y_test[:200]) > 0.95


def test_the_defaults_keep_to_the_papers_weights_and_store_one_block(digits):
    learner = GrowingSOMLP(random_state=0).fit(digits.X_train[:250], digits.y_train[:250])
    assert learner.max_patches * (learner.n_parameters_ - 2 * 784) + 2 * 784 <= 2_500_000
    stored = learner.n_stored_
    learner.partial_fit(digits.X_train[250:1010], digits.y_train[250:1010])
    assert learner.n_stored_ == stored + 10 * 785


def test_a_users_module_and_torchs_generator_are_left_alone():
    network, generator = cnn(), torch.get_rng_state()
    before = pickle.dumps({name: each.tolist() for name, each in network.state_dict().items()})
    learner = GrowingSOMLP(network=network, learning_rate=0.01, random_state=0)
    with torch.inference_mode():
        learner.fit(torch.tensor(images(X)), torch.tensor(y))
    assert learner.score(images(X_test), y_test) > 0.95
    assert learner.prototypes_.shape == (3, 14, 14, 1, 4, 4)
    assert pickle.dumps({name: x.tolist() for name, x in network.state_dict().items()}) == before
    assert network.training and torch.equal(torch.get_rng_state(), generator)


def test_frozen_parameters_are_kept_once_and_inputs_may_come_as_they_are():
    network, seen = cnn(), []
    network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    whole = small(network=network, standardize=False).fit(images(X), y).n_parameters_
    assert np.allclose(seen[1], images(X[:25]), atol=1e-4)
    network[0].requires_grad_(False)
    assert small(network=network).fit(images(X), y).n_parameters_ == whole - 3 * (6 * 9 + 6)


def test_loading_asks_for_the_code_that_a_file_cannot_hold(tmp_path):
    path, sgd = tmp_path / "model", partial(torch.optim.SGD, lr=0.05, momentum=0.9)
    learner = small(network=cnn(), optimizer=sgd).fit(images(X[:300]), y[:300])
    learner.save(path)
    answers = load(path, network=cnn()).predict_proba(images(X_test))
    assert np.array_equal(answers, learner.predict_proba(images(X_test)))
    with pytest.raises(ValueError, match=r"load\(path, network="):
        load(path)
    with pytest.raises(ValueError, match="Missing key"):
        load(path, network=nn.Linear(16, 2))
    learner.set_params(optimizer=lambda parameters: sgd(parameters)).save(path)
    with pytest.raises(ValueError, match=r"load\(path, optimizer="):
        load(path, network=cnn())


def test_compare_takes_it_with_a_module(digits):
    stream = permuted(digits, n_tasks=2, samples_per_task=500, random_state=0)
    learners = {"ours": small(network=nn.Linear(784, 10), learning_rate=0.01)}
    results = compare(learners, {"permuted": stream}, seeds=1, n_jobs=1, progress=False)
    assert results.runs.average_accuracy[0] > 0.6


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({"network": cnn()}, y, "Unflatten"),
        ({"network": nn.Linear}, y, "must be a torch module"),
        ({"network": nn.Linear(16, 2)}, np.arange(len(y)) % 3, "2 outputs, for 3 classes"),
        ({"optimizer": torch.optim.Adam}, y, "optimizer needs network"),
        ({"block_size": 1}, y, "block_size must be"),
        ({"learning_rate": 1e30}, y, "diverged"),
    ],
)
def test_bad_settings_are_named(settings, labels, message):
    with pytest.raises((ValueError, FloatingPointError), match=message):
        small(**settings).fit(X, labels)


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (images(X * np.nan), y, "NaN"),
        (X.reshape(-1, 4, 4, 1), y, r"shape \(1, 4, 4\)"),
        (images(X), y[1:], "inconsistent"),
        (images(X), y + 1, r"no output for the labels \[2\]"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(rows, labels, message):
    learner = small(network=cnn()).fit(images(X[:30]), y[:30])
    before = dict(vars(learner))
    with pytest.raises(ValueError, match=message):
        learner.partial_fit(rows, labels)
    assert all(value is before[name] for name, value in vars(learner).items())


def test_an_old_patch_takes_no_rows_out_of_a_new_context(digits):
    stream, learner = (
        rotated(digits, n_tasks=6, samples_per_task=1000, random_state=0),
        GrowingSOMLP(random_state=0),
    )
    first = learner.partial_fit(*stream[0].train()).prototypes_[0]
    for task in [*stream][1:]:
        learner.partial_fit(*task.train())
    assert learner.n_patches_ == 6 and np.array_equal(learner.prototypes_[0], first)
