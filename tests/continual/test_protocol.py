"""What a paper needs: the class-incremental protocol, and a fair run for a user's own learner."""

import re
import warnings
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.metrics import balanced_accuracy_score
from sklearn.naive_bayes import GaussianNB
from torch.utils.data import TensorDataset

from somlearn import MLP, SOMLP, GrowingSOMLP, NearestMean, SubspaceMap
from somlearn.base import jobs
from somlearn.base.records import read_record
from somlearn.continual import Stream, compare, evaluate, permuted, split
from somlearn.continual.comparison.cache import global_seed
from somlearn.continual.comparison.results import Comparison, row_of

SAVED = Path(__file__).parents[1] / "saved"


def blobs(sizes, seed):
    y = np.repeat(range(10), sizes)
    return np.random.default_rng(seed).normal(3 * np.eye(10)[y]).astype("f4"), y


X, y = blobs(20, 0)
X_test, y_test = blobs(range(5, 55, 5), 1)
DATA = X, y, X_test, y_test


class LastLabel:
    def partial_fit(self, X, y):
        self.label, self.dtype = y[-1], X.dtype

    def predict(self, X):
        return np.full(len(X), self.label)


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    monkeypatch.setattr(jobs, "in_workers", jobs.in_this_process)


def classes_of(stream):
    return [np.unique(task.train()[1]).tolist() for task in stream]


def test_a_large_first_task_and_the_order_of_the_classes(digits):
    for data in DATA, digits:
        assert classes_of(split(data, first_task=5, classes_per_task=2))[1:] == [
            [5, 6],
            [7, 8],
            [9],
        ]
        first, again, other = (
            classes_of(split(data, shuffle_classes=True, random_state=seed)) for seed in (0, 0, 1)
        )
        assert first == again != other and sorted(np.ravel(first)) == list(range(10))
        assert classes_of(split(data, class_order=range(9, -1, -1)))[0] == [8, 9]


FORMS = {
    "arrays": lambda X, y: (X, y),
    "tensors": lambda X, y: (torch.tensor(X, requires_grad=True), torch.tensor(y)),
    "Dataset": lambda X, y: TensorDataset(torch.tensor(X).view(-1, 2, 5), torch.tensor(y)),
    "sparse": lambda X, y: (sparse.coo_matrix(X), y.tolist()),
    "pandas": lambda X, y: (pd.DataFrame(X, index=-np.arange(len(y))), pd.Series(y)),
}


@pytest.mark.parametrize("form", FORMS)
def test_split_keeps_every_row_with_its_label_and_its_precision(form):
    train, test = FORMS[form](X, y), FORMS[form](X_test, y_test)
    stream = split((train, test), shuffle_classes=True, random_state=0)
    for part, expected in ("train", (X, y)), ("test", (X_test, y_test)):
        found = np.vstack([np.column_stack(getattr(task, part)()) for task in stream])
        assert sorted(map(tuple, found)) == sorted(map(tuple, np.column_stack(expected)))
    assert stream[0].train()[0].dtype == np.float32
    assert all(len(set(task.test(10)[1])) == 2 for task in stream)  # a short test is a fair one
    assert [len(task) for task in split(train)] == [32] * 5  # a fifth is held out


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA, {"first_task": 11}, "first_task must be"),
        (DATA, {"class_order": [0, 1]}, "every class once"),
        (DATA, {"class_order": range(10), "shuffle_classes": True}, "without shuffle_classes"),
        ((X[y > 0], y[y > 0], X, y), {}, r"test rows and no others: \[0\]"),
        ((X, y, X[y > 1], y[y > 1]), {}, r"\[0, 1\] would have no test row"),
        ((X[1:], y), {}, "inconsistent numbers of samples"),
        ((X, X_test, y, y_test), {}, "unlike train_test_split"),
    ],
)
def test_split_names_what_is_wrong(data, options, message):
    with pytest.raises(ValueError, match=message):
        split(data, **options)


def test_the_last_label_earns_only_its_share():
    result = evaluate(LastLabel(), split((X, y, X, y), first_task=9, random_state=0))
    assert result.average_accuracy == 0.5
    assert [result.overall_accuracy, result.balanced_accuracy] == pytest.approx([0.1, 0.1])
    assert result.average_incremental_accuracy == pytest.approx((1 / 9 + 1 / 10) / 2)
    assert "overall_accuracy=0.100" in repr(result) and "0.500" not in repr(result)


def test_the_measures_are_those_of_a_loop_by_hand():
    curve = []
    for n in 4, 7, 10:
        learner = NearestMean().fit(X[y < n], y[y < n])
        curve.append(learner.score(X_test[y_test < n], y_test[y_test < n]))
    balanced = balanced_accuracy_score(y_test, learner.predict(X_test))
    stream = split(DATA, first_task=4, classes_per_task=3, random_state=0)
    result, short = (evaluate(NearestMean(), stream, test_samples=n) for n in (None, 20))
    assert np.allclose([result.incremental_accuracy, result.to_frame().overall], curve)
    assert result.average_incremental_accuracy == pytest.approx(np.mean(curve))
    for each in result, short:
        assert [each.overall_accuracy, each.balanced_accuracy] == pytest.approx(
            [curve[2], balanced]
        )
    assert np.allclose(result.plot().lines[0].get_data(), [[4, 7, 10], 100 * np.array(curve)])


def test_the_measures_reach_the_tables_and_the_plots():
    streams = {"9 + 1": split((X, y, X, y), first_task=9, random_state=0)}
    results = compare({"last": LastLabel()}, streams, seeds=2)
    for table in results.runs, results.summary():
        assert np.allclose(table[["overall_accuracy", "balanced_accuracy"]], 0.1)
        assert np.allclose(table.average_incremental_accuracy, (1 / 9 + 1 / 10) / 2)
    assert re.findall(r"(\S+) \$\\pm\$ 0", results.to_latex())[:3] == ["10.0", "10.0", "10.6"]
    assert "50.0" in results.to_latex(columns="average_accuracy") and "0.5" not in repr(results)
    for ax in results.plot(), results.plot_memory():
        assert ax.lines[0].get_ydata()[-1] == pytest.approx(10) and "overall" in ax.get_ylabel()


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*_compare/*.json")), ids=lambda x: x.parent.name
)
def test_an_earlier_record_opens_and_lacks_what_it_did_not_measure(path):
    row = row_of(record := read_record(path))
    results = Comparison([row | {"learner": "old", "stream": "s", "seed": 0}])
    assert row["average_accuracy"] == pytest.approx(np.mean(record["results"]["accuracy"][-1]))
    new = ["overall_accuracy", "balanced_accuracy", "average_incremental_accuracy"]
    assert results.runs[[*new, "warnings"]].isna().all(axis=None)
    assert "& – & – & – " in results.to_latex(columns=new) and results.plot().lines


def test_a_learner_that_names_the_task_gets_it_unless_it_declines():
    class Mine(LastLabel):
        def __init__(self):
            self.told = []

        def partial_fit(self, X, y, classes=None, task=None):
            super().partial_fit(X, y)
            self.told.append(task)

    class Declines(Mine):
        needs_task = False

    stream = split(DATA, classes_per_task=5)
    for learner, expected in (Mine(), [0, 1]), (Declines(), [None, None]):
        evaluate(learner, stream)
        assert learner.told == expected
    results = compare({"a": Mine(), "b": Declines(), "c": MLP(hidden=4)}, {"s": stream}, seeds=1)
    assert results.runs.needs_task.tolist() == [True, False, False]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.half])
def test_tensors_keep_their_precision(dtype):
    rows = torch.tensor(X).to(dtype), torch.tensor(y)
    for task in rows, TensorDataset(*rows):
        evaluate(learner := LastLabel(), Stream.from_tasks([task]))
        assert learner.dtype == (np.float64 if dtype == torch.float64 else np.float32)


def test_labels_arrive_in_a_type_that_torch_takes(digits):
    class OneHot(LastLabel):
        def partial_fit(self, X, y, classes):
            self.label = torch.nn.functional.one_hot(torch.from_numpy(y)).argmax(dim=1)[0].item()
            assert classes.dtype == np.int64

    assert evaluate(OneHot(), split(digits, samples_per_task=5)).overall_accuracy == 0.1


def test_an_index_in_another_order_is_named():
    frame, labels = pd.DataFrame(X), pd.Series(y)
    for call in (
        lambda *pair: Stream.from_tasks([pair]),
        lambda *pair: split((frame, labels, *pair)),
        NearestMean().partial_fit,
        MLP(hidden=4).fit,
        GrowingSOMLP().partial_fit,
        SubspaceMap().fit,
        NearestMean().fit(frame, labels).score,
    ):
        with pytest.warns(UserWarning, match=r"another order.*y.loc\[X.index\]"):
            call(frame.sample(frac=1, random_state=0), labels)
        with warnings.catch_warnings(action="error"):
            call(frame, labels)


class Means:
    def __init__(self):
        self.means = np.zeros((10, 10))

    def partial_fit(self, X, y):
        for label in np.unique(y):
            self.means[label] = X[y == label].mean(axis=0)
        return self

    def predict(self, X):
        return (X @ self.means.T).argmax(axis=1)


def test_forward_transfer_needs_a_learner_that_has_not_learnt(digits):
    stream, used = split(DATA, random_state=0), LastLabel()
    evaluate(used, stream)
    for learner in used, Means().partial_fit(X, y), GaussianNB().fit(X, y), MLP(hidden=4).fit(X, y):
        with pytest.raises(ValueError, match="already learnt"):
            evaluate(learner, stream, forward_transfer=True)
    learners = {"new": Means(), "old": lambda seed: Means().partial_fit(X, y)}
    with pytest.warns(RuntimeWarning, match="old on s, seed 0: .*already learnt"):
        results = compare(learners, {"s": stream}, seeds=1, forward_transfer=True)
    assert results.runs.forward_transfer[0] < 0.05
    stream = permuted(digits, n_tasks=2, samples_per_task=20, random_state=0)
    previewed = SOMLP(shape=(2, 2), random_state=0).pretrain(stream.unlabelled(1))  # no labels
    assert abs(evaluate(previewed, stream, forward_transfer=True).forward_transfer) < 0.1


class Worried(LastLabel):
    def __init__(self, fails=False):
        self.fails = fails

    def partial_fit(self, X, y):
        warnings.warn("the loss is NaN", stacklevel=1)
        assert not self.fails
        super().partial_fit(X, y)


def test_a_runs_warnings_are_kept_and_repeated(tmp_path):
    learners = {"calm": LastLabel(), "worried": Worried(), "failing": Worried(fails=True)}
    for _ in "computed", "stored":
        with pytest.warns(RuntimeWarning) as caught:
            results = compare(
                learners, {"s": split(DATA, random_state=0)}, seeds=2, folder=tmp_path
            )
        assert "worried on s, seed 0: UserWarning: the loss is NaN" in str(caught[-1].message)
        said = ["UserWarning: the loss is NaN"]
        assert results.warnings == {("worried", "s", 0): said, ("worried", "s", 1): said}
        assert results.runs.warnings[:4].tolist() == [[], [], said, said]
        assert results.summary().warned.tolist() == [0, 2, 0]
        assert said[0] in results.errors["failing", "s", 0]


class Reports(LastLabel):
    def __init__(self, dtype=None):
        self.dtype = dtype
        if dtype:
            torch.set_default_dtype(dtype)

    def partial_fit(self, X, y):
        self.label, self.n_stored_ = y[0], torch.zeros(1).element_size()


def test_a_run_has_the_callers_default_dtype_and_leaves_it(tmp_path, monkeypatch):
    def sizes(learners):
        streams = {"s": split(DATA, random_state=0)}
        return compare(learners, streams, seeds=1, folder=tmp_path).runs.stored.tolist()

    assert sizes({"sets it": lambda seed: Reports(torch.half), "plain": Reports()}) == [2, 4]
    assert torch.get_default_dtype() == torch.float32

    def as_in_a_new_worker(*arguments):
        torch.set_default_dtype(torch.float32)
        return jobs.in_this_process(*arguments)

    monkeypatch.setattr(jobs, "in_workers", as_in_a_new_worker)
    try:
        torch.set_default_dtype(torch.float64)
        assert sizes({"plain": Reports()}) == [8]  # and not the stored result
    finally:
        torch.set_default_dtype(torch.float32)


def test_every_gpu_is_seeded_and_put_back(monkeypatch):
    gpus = Mock(**{"device_count.return_value": 2, "get_rng_state": "state {}".format})
    monkeypatch.setattr(torch, "get_device_module", lambda: gpus)
    monkeypatch.setattr(torch.cuda, "manual_seed_all", gpus.manual_seed_all)
    with global_seed(7):
        gpus.manual_seed_all.assert_called_once_with(torch.initial_seed())
    restored = {call.args for call in gpus.set_rng_state.call_args_list}
    assert restored == {("state 0", 0), ("state 1", 1)}
