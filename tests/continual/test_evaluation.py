"""Streams, and what `evaluate` lets a learner know."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import MiniBatchKMeans
from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier, SGDRegressor

from somlearn import SOM
from somlearn.continual import (
    MLP,
    Stream,
    evaluate,
    fading,
    joint,
    permuted,
    returning,
    rotated,
    split,
)
from somlearn.continual.data.result import Result
from somlearn.continual.data.tasks import shuffled


class Spy:
    def __init__(self, needs_task=False, batch_size=10):
        self.needs_task, self.batch_size = needs_task, batch_size
        self.calls, self.tests, self.seen_at_tests = [], [], []

    def partial_fit(self, X, y, classes, **told):
        self.calls.append((X, y, told))

    def predict(self, X):
        self.tests.append(len(X))
        self.seen_at_tests.append(sum(len(y) for _, y, _ in self.calls))
        return np.zeros(len(X))


def numbered(lengths):
    """A stream in which each row holds its own number, and is labelled with its task."""
    rows = np.split(np.arange(sum(lengths))[:, None], np.cumsum(lengths)[:-1])
    return Stream.from_tasks([(X, np.full(len(X), i), X[:1], [i]) for i, X in enumerate(rows)])


@pytest.mark.parametrize("make", [permuted, rotated])
def test_a_seed_fixes_the_stream(digits, make):
    first, again, other = (
        make(digits, n_tasks=2, random_state=seed)[1].train(0, 9)[0] for seed in (0, 0, 1)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_training_and_test_images_get_the_same_permutation(digits):
    task = permuted(digits, n_tasks=2, random_state=0)[1]
    undo = np.argsort(task.sources)
    X, y = task.train(0, 5)
    assert np.array_equal(X[:, undo], digits.X_train[task.order[:5]])
    assert np.array_equal(y, digits.y_train[task.order[:5]])
    assert np.array_equal(task.test(5)[0][:, undo], digits.X_test[:5])


def test_rotations_ascend_through_a_half_turn(digits):
    angles = []
    for task in rotated(digits, n_tasks=6, random_state=0):
        rows, columns = np.indices((28, 28)).reshape(2, -1) - 13.5
        shown, source = columns - 1j * rows, (columns - 1j * rows)[task.sources]
        angles.append(np.angle((shown * source.conj())[task.sources >= 0].sum(), deg=True))
    assert (np.array(angles) // 30).tolist() == [0, 1, 2, 3, 4, 5]


@settings(max_examples=150)
@given(
    lengths=st.lists(
        st.integers(1, 130) | st.sampled_from([400, 2001, 5120]), min_size=1, max_size=4
    ),
    batch=st.sampled_from([1, 7, 10, 64, 100, 3000]),
    chunk_size=st.none() | st.integers(30, 3000),
    needs_task=st.booleans(),
)
def test_each_test_comes_exactly_at_the_end_of_its_task(lengths, batch, chunk_size, needs_task):
    spy, ends = Spy(needs_task, batch), np.cumsum(lengths)
    result = evaluate(spy, numbered(lengths), chunk_size=chunk_size)
    assert spy.seen_at_tests == [end for i, end in enumerate(ends) for _ in range(i + 1)]
    assert np.array_equal(np.concatenate([X[:, 0] for X, _, _ in spy.calls]), range(ends[-1]))
    assert np.array_equal(np.isnan(result.accuracy), np.triu(np.ones((len(ends),) * 2), 1))
    for X, y, told in spy.calls:
        assert len(set(y)) == 1 and told == ({"task": y[0]} if needs_task else {})
        if X[-1, 0] + 1 not in ends:
            assert len(X) == chunk_size if chunk_size else len(X) % batch == 0


@pytest.mark.parametrize(
    ("length", "batch", "chunks"),
    [
        (6000, 100, [2000] * 3),
        (5120, 10, [80] * 64),
        (5120, 100, [2000, 2000, 1120]),
        (2001, 10, [2000, 1]),
        (2010, 10, [2000, 10]),
    ],
)
def test_chunks_hide_the_end_of_a_task_unless_they_would_be_tiny(length, batch, chunks):
    spy = Spy(batch_size=batch)
    evaluate(spy, numbered([length] * 2))
    assert [len(y) for _, y, _ in spy.calls] == chunks * 2


def test_the_matrix_is_that_of_a_plain_loop():
    X, y = load_digits(return_X_y=True)
    stream = Stream.from_tasks([(X[y // 2 == i], y[y // 2 == i]) for i in range(5)])
    ours, plain = SGDClassifier(shuffle=False), SGDClassifier(shuffle=False)
    result = evaluate(ours, stream)
    for i, task in enumerate(stream):
        plain.partial_fit(*task.train(), classes=range(10))
        expected = [plain.score(*stream[j].test()) for j in range(i + 1)]
        assert result.accuracy[i, : i + 1].tolist() == expected
    assert result.forgetting > 0.9


@pytest.mark.parametrize("learner", [SOM(), SGDRegressor(), MiniBatchKMeans()])
def test_what_is_no_classifier_is_refused_untrained(learner):
    with pytest.raises(ValueError, match=f"needs a classifier, and {type(learner).__name__}"):
        evaluate(learner, numbered([20]))
    assert not hasattr(learner, "n_features_in_")


def test_predictions_are_one_class_for_each_row():
    X, y, spy = np.zeros((4, 1)), np.array([0, 1, 0, 1]), Spy()
    spy.predict = lambda X: y[:, None]
    assert evaluate(spy, [(X, y, X, y)]).average_accuracy == 1
    with pytest.warns(UserWarning, match="no class of the stream"):
        evaluate(spy, [(X, list("abab"), X, list("abab"))])
    spy.predict = lambda X: np.eye(2)[y]
    with pytest.raises(ValueError, match=r"one class for each of 4 rows; got the shape \(4, 2\)"):
        evaluate(spy, [(X, y, X, y)])


def test_the_names_of_curves_are_drawn_as_written():
    result, names, ax = evaluate(Spy(), numbered([5, 5])), ["a_$_b_$", "$10-$20", "_mine"], None
    for name in names:
        ax = result.plot(ax, label=name)
    ax.figure.canvas.draw()
    drawn = [(text.get_text(), text.get_parse_math()) for text in ax.get_legend().get_texts()]
    assert drawn == [(name, False) for name in names]


def test_streams_and_subspace_map_load_no_torch():
    code = """
import sys
from somlearn.continual import Stream, SubspaceMap, evaluate, mnist, rotated
task = rotated(mnist(sample=True), n_tasks=1, samples_per_task=300, random_state=0)[0]
assert evaluate(SubspaceMap(), Stream.from_tasks([task.train()])).average_accuracy > 0.5
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_learner_that_needs_the_task_gets_it_and_only_the_last_test_is_whole(digits):
    spy = Spy(needs_task=True)
    result = evaluate(spy, permuted(digits, n_tasks=3, samples_per_task=2005), test_samples=50)
    assert [(len(y), told["task"]) for _, y, told in spy.calls] == [
        (n, task) for task in range(3) for n in (2000, 5)
    ]
    assert spy.tests == [50] * 3 + [2000] * 3 + [50] * 3
    assert result.average_accuracy == pytest.approx(0.1)


class Frozen:
    """It learns the classes' means from its first chunk, and nothing after that."""

    means = None

    def partial_fit(self, X, y):
        if self.means is None:
            self.means = np.array([X[y == c].mean(0) for c in range(10)])

    def predict(self, X):
        return (X @ self.means.T - (self.means**2).sum(1) / 2).argmax(1)


@pytest.mark.parametrize("order", [lambda stream, random_state: stream, returning])
@pytest.mark.parametrize("test_samples", [200, 5000, None])
def test_a_frozen_learner_forgets_nothing(digits, test_samples, order):
    stream = permuted(digits, n_tasks=3, samples_per_task=2000, random_state=0)
    result = evaluate(Frozen(), order(stream, random_state=0), test_samples=test_samples)
    assert result.forgetting == result.backward_transfer == 0


def test_a_curve_ends_on_the_rows_that_it_began_with_and_marks_the_full_test_apart(digits):
    task = digits.X_train[:500], digits.y_train[:500], digits.X_test, digits.y_test
    result = evaluate(Frozen(), Stream.from_tasks([task] * 3), test_samples=200)
    ax = result.plot()
    assert np.ptp(ax.lines[0].get_ydata()) < 1e-9 and len(ax.lines[0].get_ydata()) == 3
    assert abs(result.average_accuracy - result.accuracy_during_learning[-1]) > 0.01
    assert ax.collections[0].get_offsets().tolist() == [[3, 100 * result.average_accuracy]]


def test_a_stored_run_with_no_last_short_test_is_compared_one_test_earlier():
    accuracy = np.array([[0.9, np.nan, np.nan], [0.7, 0.8, np.nan], [1, 1, 1]])
    result = Result(accuracy, last_short_test=[])
    assert result.accuracy_during_learning == pytest.approx([0.9, 0.75])
    assert [result.forgetting, result.backward_transfer] == pytest.approx([0.2, -0.2])
    assert result.average_accuracy == 1


@pytest.mark.parametrize("order", [fading, returning, joint])
@given(length=st.integers(3, 70), seed=st.integers(0, 99))
def test_another_order_has_the_same_samples_and_a_row_per_stretch(digits, order, length, seed):
    sharp, spy = permuted(digits, n_tasks=3, samples_per_task=length, random_state=0), Spy()
    stream = order(sharp, random_state=seed)
    accuracy = evaluate(spy, stream, test_samples=1).accuracy
    X = np.concatenate([call[0] for call in spy.calls])
    for i, task in enumerate(sharp):
        assert np.array_equal(X[stream.sample_tasks == i], task.train()[0])
    assert sorted(set(spy.seen_at_tests)) == stream.ends.tolist()
    assert accuracy.shape == ({fading: 3, returning: 9, joint: 1}[order], 3)
    assert not np.isnan(accuracy[-1]).any() and np.isnan(accuracy[:-1][:1, 1:]).all()


def test_shuffled_tasks_stay_whole():
    stream = shuffled(numbered([1, 2, 3, 4]), random_state=0)
    order = np.random.default_rng(0).permutation(4)
    assert [task.train()[1].tolist() for task in stream] == [[i] * (i + 1) for i in order]


def test_split_tests_each_task_on_its_own_classes(digits):
    stream = split(digits, classes_per_task=4, samples_per_task=3000)
    assert [len(task) for task in stream] == [3000, 3000, 2400]
    assert set(stream[2].test()[1]) == set(stream[2].train()[1]) == {8, 9}


def test_unlabelled_is_the_start_of_every_task(digits):
    stream = rotated(digits, n_tasks=3, samples_per_task=50)
    assert np.array_equal(
        stream.unlabelled(0.1), np.concatenate([t.train(0, 5)[0] for t in stream])
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: permuted(data, n_tasks=0), "n_tasks"),
        (lambda data: rotated(data, samples_per_task=12_001), "at most 12,000"),
        (lambda data: rotated(data, n_tasks=1).unlabelled(0), "fraction"),
        (lambda data: evaluate(Spy(), rotated(data, n_tasks=1), test_samples=0), "test_samples"),
        (lambda data: evaluate(Spy(), numbered([1]), chunk_size=0), "chunk_size"),
        (lambda data: evaluate(MLP(), rotated(data, n_tasks=1), pretrain=[[0]]), "no pretrain"),
    ],
)
def test_bad_arguments(digits, call, message):
    with pytest.raises(ValueError, match=message):
        call(digits)


@pytest.fixture
def pairs():
    X, y = load_digits(return_X_y=True)
    return Stream.from_tasks([(X[y // 2 == i], y[y // 2 == i]) for i in range(5)])


def test_transfer_is_that_of_a_plain_loop(digits):
    stream = rotated(digits, n_tasks=4, samples_per_task=200, random_state=0)
    plain, full = SGDClassifier(shuffle=False), []
    for task in stream:
        plain.partial_fit(*task.train(), classes=range(10))
        full.append([plain.score(*each.test()) for each in stream])
    asked = evaluate(SGDClassifier(shuffle=False), stream, forward_transfer=True)
    unasked = evaluate(SGDClassifier(shuffle=False), stream)
    assert asked.forward_transfer == pytest.approx(np.diag(full, 1).mean() - 0.1)
    assert asked.backward_transfer == pytest.approx((full[-1] - np.diag(full))[:-1].mean())
    assert np.array_equal(asked.accuracy, unasked.accuracy, equal_nan=True)
    assert np.isnan(unasked.forward_transfer)


def test_backward_transfer_counts_from_a_tasks_last_visit():
    accuracy = np.array([[0.9, np.nan], [0.5, 0.8], [0.7, 0.6], [0.4, 0.9]])
    assert Result(accuracy, 1, [0, 1, 0, 1]).backward_transfer == pytest.approx(0.4 - 0.7)
    assert np.isnan(Result(accuracy, 1).backward_transfer)


def test_with_the_task_known_the_choice_is_among_its_classes(pairs):
    result = evaluate(learner := SGDClassifier(random_state=0), pairs, task_known=True)
    for i, (X, y) in enumerate(task.test() for task in pairs):
        chosen = 2 * i + learner.decision_function(X)[:, 2 * i : 2 * i + 2].argmax(axis=1)
        assert result.accuracy[-1, i] == np.mean(chosen == y)
    labels = result.plot().get_title(), result.plot_matrix().get_title(), str(result.to_frame())
    assert all("task known" in each for each in labels) and "task_known=True" in repr(result)


def test_with_two_classes_knowing_the_task_changes_nothing(pairs):
    one = [pairs[4].train()]
    known, unknown = (
        evaluate(SGDClassifier(shuffle=False), one, task_known=x) for x in (True, False)
    )
    assert known.average_accuracy == unknown.average_accuracy > 0.8


def test_a_learner_with_heads_is_told_the_task_only_if_it_is_known():
    spy, stream = Spy(), numbered([5, 5])
    spy.predict = lambda X, task=0: np.full(len(X), task)
    assert [evaluate(spy, stream, task_known=x).average_accuracy for x in (True, False)] == [1, 0.5]


def test_a_learner_that_knows_none_of_a_tasks_classes_guesses(pairs):
    class Growing(Spy):
        def partial_fit(self, X, y):
            self.classes_ = np.arange(y.max() + 1)

        def predict_proba(self, X):
            return np.ones((len(X), len(self.classes_)))

    assert evaluate(Growing(), pairs, task_known=True, forward_transfer=True).forward_transfer == 0
