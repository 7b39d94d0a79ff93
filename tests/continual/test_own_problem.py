"""The user's own tasks, learners and networks."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import SGDClassifier
from torch.utils.data import TensorDataset

from somlearn import EWC, GEM, MLP, SOMLP, ExperienceReplay, SubspaceMap
from somlearn.continual import SOMGate, Stream, evaluate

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
