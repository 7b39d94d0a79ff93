"""The user's own tasks, learners and networks."""

import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from scipy import sparse
from sklearn.linear_model import SGDClassifier
from torch.utils.data import TensorDataset

from somlearn import EWC, GEM, MLP, SOMLP, ExperienceReplay, SubspaceMap
from somlearn.continual import SOMGate, Stream, evaluate, permuted

RANDOM = np.random.default_rng(0)
y = RANDOM.integers(2, size=403)
X = RANDOM.normal(size=(403, 3)) + 6 * np.eye(3)[y]
FRAME, WORDS = pd.DataFrame(X, columns=[*"abc"]), np.array(["cat", "dog"])[y]
IMAGES = TensorDataset(torch.tensor(X).view(-1, 1, 3), torch.tensor(y))


@pytest.mark.parametrize(
    "learner",
    [
        *(
            kind(hidden=9, learning_rate=0.05, random_state=0)
            for kind in (MLP, EWC, GEM, ExperienceReplay)
        ),
        SOMLP(shape=(4, 4), radius=3, mask_width=5, random_state=0),
        SubspaceMap(),
        SGDClassifier(random_state=0),
    ],
    ids=lambda each: type(each).__name__,
)
def test_every_learner_takes_frames_and_words(learner):
    stream = Stream.from_tasks([(FRAME, WORDS), (FRAME[[*"cab"]][:111], pd.Series(WORDS[:111]))])
    with warnings.catch_warnings(action="error"):
        result = evaluate(
            learner, stream, pretrain=stream.unlabelled() if hasattr(learner, "pretrain") else None
        )
        assert result.average_accuracy > 0.95 and learner.score(FRAME, WORDS) > 0.95
    assert list(result.to_frame()) == [1, 2, "average"]
    assert result.plot(label="mine").get_lines()[0].get_ydata()[-1] == 100 * result.average_accuracy
    assert result.plot_matrix().get_images()[0].get_array().shape == (2, 2)


@pytest.mark.parametrize(
    "task", [(X, y, X, y), ((X, y), (X, y)), (IMAGES, IMAGES), [X.tolist(), y, X, y]]
)
def test_each_form_of_a_task_gives_the_same(task):
    (read,) = Stream.from_tasks([task])
    assert np.array_equal(read.train()[0], X) and np.array_equal(read.test()[1], y)


def test_frames_are_matched_by_name_after_an_array_too():
    other = FRAME[[*"cab"]]
    for task in Stream.from_tasks([(X, y, FRAME, y), (other, y, other, y)]):
        assert np.array_equal(task.train()[0], X) and np.array_equal(task.test()[0], X)


class AvalancheDataset:
    """Like Avalanche's, it gives (x, y, task) and does not extend torch's class."""

    def __len__(self):
        return len(y)

    def __getitem__(self, i):
        return [torch.tensor(X[i]), int(y[i]), 7 if i < 300 else 2]


@pytest.mark.parametrize(
    "triples",
    [AvalancheDataset(), TensorDataset(*IMAGES.tensors, torch.tensor([7] * 300 + [2] * 103))],
)
def test_a_dataset_may_name_the_task_of_each_sample(triples):
    (task,) = Stream.from_tasks([(triples, triples)])
    assert np.array_equal(task.train()[0], X) and np.array_equal(task.test()[1], y)
    learners = SGDClassifier(random_state=0), SGDClassifier(random_state=0)
    assert evaluate(learners[0], triples).accuracy.shape == (2, 2)
    evaluate(learners[1], [(X[:300], y[:300]), (X[300:], y[300:])])
    assert np.array_equal(learners[0].coef_, learners[1].coef_)


@pytest.mark.parametrize(
    "labels", [pd.Series(10**17 + y, dtype="Int64"), pd.Series(pd.to_datetime(y, unit="D"))]
)
def test_labels_keep_their_values_through_a_stream(labels):
    stream, learner = Stream.from_tasks([(sparse.csr_array(X), labels)]), SubspaceMap()
    assert evaluate(learner, stream).average_accuracy > 0.95
    assert list(stream.classes) == list(learner.classes_) == sorted(set(labels))
    assert learner.score(X, labels) > 0.95 and learner.score(X, labels[::-1]) < 0.7


def test_what_cannot_fit_in_memory_is_refused(monkeypatch, digits):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=16e9))
    wide, labels = sparse.csr_array((50_000, 200_000)), np.zeros(50_000)
    many = TensorDataset(torch.zeros(1).expand(10**6, 3, 224, 224), torch.zeros(10**6))
    for tasks in [(wide, labels)], [(wide[:500], labels[:500])] * 100, [many]:
        with pytest.raises(ValueError, match=r"GB of memory, and this machine has 16\.0"):
            Stream.from_tasks(tasks)
    with pytest.raises(ValueError, match="smaller fraction"):
        permuted(digits, n_tasks=500).unlabelled(1)


def test_held_out_rows_are_not_learnt():
    (task,) = Stream.from_tasks([(np.arange(403)[:, None], y)], test_size=0.25)
    train, test = task.train()[0].ravel(), task.test()[0].ravel()
    assert (
        len(test) == 101 and sorted([*train, *test]) == [*range(403)] and (np.diff(train) > 0).all()
    )


def test_evaluate_takes_a_dataset_and_a_learner_without_classes():
    class Nearest:
        def partial_fit(self, X, y):
            self.X, self.y = X, y

        def predict(self, X):
            return [self.y[np.linalg.norm(self.X - x, axis=1).argmin()] for x in X]

    assert evaluate(Nearest(), [(X[:400], y[:400], X, y)]).average_accuracy > 0.95
    assert evaluate(SubspaceMap(), IMAGES).average_accuracy > 0.95


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([], "number of tasks"),
        ([X], "Give .X, y."),
        ([(X, X, y, y)], "unlike train_test_split"),
        ([(X, y), (X[:, :2], y)], r"tasks\[1\].*number of features"),
        ([(X, y), (X, y[1:])], r"tasks\[1\].*inconsistent"),
        ([(X, y), (X, WORDS)], r"tasks\[1\].*Mix of label"),
        ([(X * np.nan, y)], "NaN"),
        ([(np.ma.masked_greater(X, 6), y)], "NaN"),
        ([(X, [*WORDS[1:], np.nan])], r"tasks\[0\].*missing value in row 402"),
        ([(FRAME.assign(day=pd.Timestamp("2020")), y)], r"\['day'\] of X are not numbers"),
        ([(X, y), (X, y.astype("M8[D]"))], "dates and numbers"),
        ([(X, y + 10**17), (X, y.astype(np.uint64))], "one dtype"),
        ([(FRAME, y), (FRAME.rename(columns={"a": "A"}), y)], r"not in every task: \['A', 'a'\]"),
        ([TensorDataset(torch.zeros(3))], "pairs"),
    ],
)
def test_a_bad_task_is_named(tasks, message):
    with pytest.raises(ValueError, match=message):
        Stream.from_tasks(tasks)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_the_gate_is_a_torch_module(dtype):
    gate, other = (SOMGate(3, (2, 4), random_state=seed).to(dtype) for seed in (0, 1))
    x, first = torch.tensor(X[:10], dtype=dtype, requires_grad=True), gate.prototypes.clone()
    masks = gate.eval()(x)
    assert masks.shape == (10, 8) and masks.dtype == dtype and not masks.requires_grad
    assert torch.equal(gate.prototypes, first) and torch.allclose(masks[:1], gate(x[:1]), atol=1e-3)
    assert len(gate.train()(x).unique(dim=0)) == 1 and not torch.equal(gate.prototypes, first)
    other.load_state_dict(gate.state_dict())
    assert torch.equal(other(x), gate(x)) and torch.equal(other.prototypes, gate.prototypes)
    for bad, message in (x * np.nan, "NaN"), (x[:, :2], "3 features"), (x[:0], "a batch"):
        with pytest.raises(ValueError, match=message):
            gate(bad)
    assert gate.n_samples_seen == 20 and gate.to("meta").prototypes.is_meta


@pytest.mark.cuda
def test_the_gate_on_cuda_agrees_with_the_cpu():
    here, there = (SOMGate(3, (2, 4), random_state=0).to(device) for device in ("cpu", "cuda"))
    for i, rows in enumerate(torch.tensor(X[:40], dtype=torch.float32).split(10)):
        masks = there.train(i < 3)(rows.cuda())
        assert masks.is_cuda
        torch.testing.assert_close(masks.cpu(), here.train(i < 3)(rows), rtol=0, atol=1e-4)
    torch.testing.assert_close(there.prototypes.cpu(), here.prototypes)
