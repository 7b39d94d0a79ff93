"""`compare`: its runs, its folder, its failures, Table 1, and its tables and plots."""

import importlib
import os
import sys
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from distributed import LocalCluster
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import GaussianNB

from somlearn import SOMLP
from somlearn.base import jobs as scheduler
from somlearn.base.drawing import escaped
from somlearn.base.jobs import work_on
from somlearn.continual import compare, evaluate, permuted, rotated, split
from somlearn.continual.comparison import comparing, table1
from somlearn.continual.data.idx import Dataset


class Guess:
    """It draws from NumPy's global generator, and fails as it is told to."""

    def __init__(self, rate=0.5, fail=None):
        self.rate, self.fail = rate, fail

    def partial_fit(self, X, y):
        if self.fail:
            self.fail()

    def predict(self, X):
        return (np.random.random(len(X)) < self.rate).astype(int)  # noqa: NPY002


def tasks(seed):
    random = np.random.default_rng(seed)
    y = np.arange(100) % 2
    return [(random.normal(y[:, None] * shift, size=(100, 3)), y) for shift in (1, -1, 2)]


@pytest.fixture
def computed(monkeypatch):
    """The names of the jobs that are worked on. They run in this process, which is quicker."""
    names = []
    monkeypatch.setattr(scheduler, "in_workers", scheduler.in_this_process)
    monkeypatch.setattr(
        scheduler, "work_on", lambda job, *rest: names.append(job.name) or work_on(job, *rest)
    )
    return names


def test_a_run_is_what_evaluate_gives(computed):
    given = SGDClassifier(random_state=9)
    results = compare({"SGD": given}, {"a": tasks}, seeds=[4, 7], forward_transfer=True)
    for row in results.runs.itertuples():
        plain = evaluate(
            SGDClassifier(random_state=row.seed), tasks(row.seed), forward_transfer=True
        )
        for name in "average_accuracy", "forgetting", "backward_transfer", "forward_transfer":
            assert getattr(row, name) == getattr(plain, name)
    summary = results.summary().loc["SGD", "a"]
    assert summary.average_accuracy_std == pytest.approx(results.runs.average_accuracy.std())
    assert summary.seeds == 2 and summary.seconds > 0
    assert summary.stored == 3 + 1 + 2 + 2  # weights, a bias, the classes and their weights
    assert not hasattr(given, "coef_") and given.random_state == 9


def test_only_what_changed_is_computed_again(computed, tmp_path, monkeypatch):
    def n_computed(learner, stream=tasks, name="mine", **options):
        computed.clear()
        compare({name: learner}, {"a": stream}, folder=tmp_path, **{"seeds": 2} | options)
        return len(computed)

    assert n_computed(Guess()) == 2
    assert n_computed(Guess(), lambda seed: tasks(seed), name="renamed") == 0
    assert n_computed(Guess(), seeds=3) == n_computed(Guess(), tasks(0)) == 1
    assert n_computed(Guess(0.6)) == n_computed(Guess(), test_samples=5) == 2
    monkeypatch.setattr(Guess, "predict", lambda self, X: np.zeros(len(X)))
    assert n_computed(Guess()) == 2


def test_a_library_that_is_upgraded_meanwhile_is_seen(computed, tmp_path, monkeypatch):
    (library := tmp_path / "site-packages/installed_method.py").parent.mkdir()
    source = "class Mine:\n def partial_fit(s, X, y): ...\n def predict(s, X): return X[:, 0] > "
    library.write_text(source + "0")
    monkeypatch.syspath_prepend(library.parent)
    learners = {"a": importlib.import_module("installed_method").Mine()}
    for threshold, n_computed in ("0", 1), ("0", 1), ("1", 2):
        library.write_text(source + threshold)
        compare(learners, {"a": tasks}, seeds=1, folder=tmp_path)
        assert len(computed) == n_computed


def test_global_generators_are_seeded_and_put_back(computed):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first, again = (compare({"a": Guess()}, {"a": tasks(0)}, seeds=3).runs for _ in range(2))
    assert first.average_accuracy.equals(again.average_accuracy) and first.forgetting.nunique() > 1
    assert np.array_equal(before, np.random.get_state()[1])  # noqa: NPY002


def test_an_error_or_a_crash_loses_no_other_run_and_is_not_kept(tmp_path):
    def diverge():
        raise FloatingPointError("too large")

    failures = {"error": lambda: 1 / 0, "overflow": diverge, "exit": sys.exit}
    learners = {name: Guess(fail=each) for name, each in failures.items()}
    learners |= {"fine": Guess(), "too": Guess(0.1), "crash": Guess(fail=lambda: os._exit(1))}
    with pytest.warns(RuntimeWarning, match="4 of the runs failed"):
        results = compare(learners, {"a": tasks}, seeds=1, folder=tmp_path, n_jobs=1)
    runs = results.runs.set_index("learner")
    assert runs.average_accuracy.dropna().index.tolist() == ["fine", "too"]
    assert "worker process died" in runs.error["crash"] and "too large" in runs.error["overflow"]
    assert "lambda: 1 / 0" in results.errors["error", "a", 0]
    assert len(list(tmp_path.glob("*.json"))) == 2 and "0 (1 failed) & –" in results.to_latex()
    assert len(results.plot().get_legend().get_texts()) == 2


def test_dask_does_the_runs_and_leaves_the_class_alone():
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    learners, method = {"SGD": SGDClassifier(), "bad": Guess(fail=lambda: 1 / 0)}, Guess.predict
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **local) as cluster,
        pytest.warns(RuntimeWarning, match="ZeroDivisionError"),
    ):
        runs = compare(learners, {"a": tasks}, seeds=1, scheduler=cluster.scheduler_address).runs
    assert runs.forgetting[0] == evaluate(SGDClassifier(random_state=0), tasks(0)).forgetting
    assert Guess.predict is method


def test_somlp_is_pretrained_marked_and_resumed_from_checkpoints(computed, digits, monkeypatch):
    monkeypatch.setattr(scheduler, "CHECKPOINT_SECONDS", 0)
    stream = rotated(digits, n_tasks=3, samples_per_task=100, random_state=0)
    learner = SOMLP(shape=(4, 4), random_state=0)
    results = compare({"S": learner, "G": Guess()}, {"a": stream}, seeds=1, forward_transfer=True)
    plain = evaluate(learner, stream, pretrain=stream.unlabelled(), forward_transfer=True)
    ours = results.result("S", "a")
    assert np.array_equal(ours.accuracy, plain.accuracy, equal_nan=True) and len(computed) == 3 + 1
    assert ours.forward_transfer == plain.forward_transfer
    assert results.runs.stored[0] == learner.n_stored_
    assert (
        results.runs.pretrained.tolist() == [True, False] and r"S $\dagger$" in results.to_latex()
    )


def test_a_known_task_is_named_everywhere(computed, digits):
    stream = split(digits, samples_per_task=20, random_state=0)
    results = compare({"a": SGDClassifier()}, {"a": stream}, seeds=1, task_known=True)
    assert results.runs.task_known.all() and results.result("a", "a").task_known
    assert "Task known" in results.to_latex() and "task known" in results.plot().get_title()


@pytest.fixture
def paper(digits, monkeypatch):
    """Small images, for which the shipped records pass as theirs."""
    data = Dataset(
        digits.train_images[:30], digits.y_train[:30], digits.test_images[:9], digits.y_test[:9]
    )
    runs = table1.shipped_runs()
    for _, record in runs:
        problem = record["run"]["problem"]
        problem.update(data=data.sha256, samples_per_task=problem["samples_per_task"] // 2000)
    monkeypatch.setattr(comparing, "shipped_runs", lambda: runs)
    return data


def test_table_1_joins_without_being_run(computed, paper):
    streams = {"x": lambda seed: rotated(paper, random_state=seed), "y": tasks}
    streams["only seed 1"] = permuted(paper, random_state=1)
    results = compare({"MLP": Guess()}, streams, seeds=2, table1=True)
    joined = results.runs[results.runs.shipped]
    assert len(computed) == 6 and joined.groupby("stream").seed.agg(set).to_dict() == {
        "x": {0, 1},
        "only seed 1": {1},
    }
    assert {"MLP (shipped)", "GEM-High Mem"} < set(joined.learner)
    assert len(results.result("MLP (shipped)", "x").accuracy_during_learning) == 19
    assert joined.learner.nunique() == 7 and "another machine" in results.to_latex()


@pytest.mark.parametrize(
    "make",
    [
        lambda data: permuted(data, random_state=1),
        lambda data: permuted(data, n_tasks=19, random_state=0),
        lambda data: permuted(data, samples_per_task=29, random_state=0),
        lambda data: permuted(replace(data, y_test=data.y_test + 1), random_state=0),
    ],
)
def test_table_1_joins_no_other_stream(paper, make):
    with pytest.raises(ValueError, match="only the paper's streams"):
        compare({}, {"permuted": make(paper)}, seeds=1, table1=True)


def test_a_sweep_is_drawn_against_its_setting_and_names_stay_text(computed):
    name = r"_50% & $\bad{"
    learners = {rate: Guess(rate) for rate in (0.9, 0.01, 0.5)} | {name: GaussianNB()}
    results = compare(learners, {name: tasks, "b": tasks}, seeds=2)
    ax, means = results.plot_sweep(), results.summary().average_accuracy
    x, y = ax.lines[0].get_data()
    assert list(x) == [0.01, 0.5, 0.9] and ax.get_xlabel() == "rate"
    assert np.allclose(list(y), [100 * means[rate, name] for rate in x])
    for each in ax, results.plot(), results.plot_memory(plt.subplots()[1], stream=name):
        each.figure.draw_without_rendering()
        assert each.get_legend().get_texts()[-1].get_text().startswith(name)
    assert results.to_latex().count(r"\_50\% \& \$\textbackslash{}bad\{") == 3
    with pytest.raises(ValueError, match="Did you mean 'rate'"):
        results.plot_sweep("rat")


def test_latex_reads_nothing_into_text():
    assert escaped("[a]\n\n--<α>") == r"{[}a{]} -{}-\textless{}$\alpha$\textgreater{}"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"learners": [Guess()]}, "learners must be a dict"),
        ({"learners": {"a": Guess}}, r"learners\['a'\]: Guess is a class"),
        ({"learners": {"a": Guess(fail=(x for x in "a"))}}, "cannot be sent to a worker"),
        ({"streams": {}}, "at least one"),
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": [-1]}, "A seed must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"pretrain": 2}, "pretrain must be"),
        ({"task_known": True}, "decision_function or predict_proba"),
        ({"table1": True}, "only the paper's streams"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"learners": {"a": Guess()}, "streams": {"a": tasks}} | changes)
