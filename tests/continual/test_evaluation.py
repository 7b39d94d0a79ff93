"""Streams, and what `evaluate` lets a learner know."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from somlearn.continual import MLP, evaluate, fading, joint, permuted, returning, rotated, split


class Spy:
    def __init__(self, needs_task=False, batch_size=10):
        self.needs_task, self.batch_size = needs_task, batch_size
        self.calls, self.tests = [], []

    def partial_fit(self, X, y, classes, **told):
        self.calls.append((X, y, told))

    def predict(self, X):
        self.tests.append(len(X))
        return np.zeros(len(X))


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


@given(
    n_tasks=st.integers(1, 4), length=st.integers(1, 130), batch=st.sampled_from([1, 7, 10, 100])
)
def test_chunks_have_one_size_and_hide_the_task(digits, n_tasks, length, batch):
    stream, spy = (
        permuted(digits, n_tasks=n_tasks, samples_per_task=length, random_state=0),
        Spy(batch_size=batch),
    )
    result = evaluate(spy, stream, test_samples=3)
    X, _, told = zip(*spy.calls, strict=True)
    assert np.array_equal(np.concatenate(X), np.concatenate([task.train()[0] for task in stream]))
    assert len({len(each) for each in X[:-1]}) <= 1 and not any(told)
    assert all(len(each) % batch == 0 for each in X[:-1])
    assert np.array_equal(np.isnan(result.accuracy), np.triu(np.ones((n_tasks, n_tasks)), 1))


def test_a_learner_that_needs_the_task_gets_it_and_only_the_last_test_is_whole(digits):
    spy = Spy(needs_task=True)
    result = evaluate(spy, permuted(digits, n_tasks=3, samples_per_task=2005), test_samples=50)
    assert [(len(y), told["task"]) for _, y, told in spy.calls] == [
        (n, task) for task in range(3) for n in (2000, 5)
    ]
    assert spy.tests == [50] * 3 + [2000] * 3
    assert result.average_accuracy == pytest.approx(0.1)


@pytest.mark.parametrize("order", [fading, returning, joint])
@given(length=st.integers(3, 70), seed=st.integers(0, 99))
def test_another_order_has_the_same_samples_and_a_row_per_stretch(digits, order, length, seed):
    sharp, spy = permuted(digits, n_tasks=3, samples_per_task=length, random_state=0), Spy()
    stream = order(sharp, random_state=seed)
    accuracy = evaluate(spy, stream, test_samples=1).accuracy
    X = np.concatenate([call[0] for call in spy.calls])
    for i, task in enumerate(sharp):
        assert np.array_equal(X[stream.sample_tasks == i], task.train()[0])
    assert accuracy.shape == ({fading: 3, returning: 9, joint: 1}[order], 3)
    assert not np.isnan(accuracy[-1]).any() and np.isnan(accuracy[:-1][:1, 1:]).all()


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
        (lambda data: evaluate(MLP(), rotated(data, n_tasks=1), pretrain=[[0]]), "no pretrain"),
    ],
)
def test_bad_arguments(digits, call, message):
    with pytest.raises(ValueError, match=message):
        call(digits)
