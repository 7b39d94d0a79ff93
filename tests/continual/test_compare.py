"""`compare`: its runs, its folder, its failures, Table 1, and its tables and plots."""

import importlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from distributed import LocalCluster
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import GaussianNB

from somlearn import EWC, GEM, MLP, SOMLP, ExperienceReplay, NearestMean, SubspaceMap
from somlearn.base import jobs as scheduler
from somlearn.base.drawing import PALETTE, escaped
from somlearn.base.jobs import work_on
from somlearn.base.records import Records, read_record
from somlearn.continual import compare, evaluate, permuted, rotated, split
from somlearn.continual.comparison import table1
from somlearn.continual.data.digits import Dataset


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
    """The names of the runs that are worked on. They run in this process, which is quicker."""
    names = []
    monkeypatch.setattr(scheduler, "in_workers", scheduler.in_this_process)

    def noting(job, *rest):
        names.extend([] if job.name.startswith("replay") else [job.name])
        return work_on(job, *rest)

    monkeypatch.setattr(scheduler, "work_on", noting)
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


ONES = [(np.zeros((20, 2)), np.arange(20) % 2, np.zeros((20, 2)), np.ones(20, int))]


def accuracy(learner, folder, stream=ONES):
    options = {"seeds": 1, "folder": folder, "n_jobs": 1, "progress": False}
    return compare({"mine": learner}, {"ones": stream}, **options).runs.average_accuracy[0]


class FromFile:
    """It answers 0 during its first `wait` chunks, and then what its file said."""

    def __init__(self, path, wait=0):
        self.path, self.wait, self.answer = path, wait, int(Path(path).read_text())

    def partial_fit(self, X, y):
        self.wait -= 1

    def predict(self, X):
        return np.full(len(X), self.answer * (self.wait < 0))


class FromEnvironment:
    def partial_fit(self, X, y):
        if os.environ["ANSWER"] == "crash":
            os._exit(1)

    def predict(self, X):
        return np.full(len(X), int(os.environ["ANSWER"]))


@pytest.mark.parametrize("wait", [0, 2])
def test_a_new_checkpoint_is_a_new_learner_even_if_it_shows_late(computed, tmp_path, wait):
    for answer, n_computed in (0, 1), (0, 1), (1, 2), (1, 2):
        (checkpoint := tmp_path / "backbone").write_text(str(answer))
        assert accuracy(FromFile(str(checkpoint), wait), tmp_path, ONES * 3) == answer
        assert len(computed) == n_computed


def test_a_changed_environment_variable_is_seen(computed, tmp_path, monkeypatch, caplog):
    for answer, n_computed in (0, 1), (0, 1), (1, 2), (1, 2):
        monkeypatch.setenv("ANSWER", str(answer))
        assert accuracy(FromEnvironment(), tmp_path) == answer and len(computed) == n_computed
    assert caplog.text.count("begin differently") == 1


def test_a_replay_that_crashes_serves_nothing_stale_and_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("ANSWER", "1")
    assert accuracy(FromEnvironment(), tmp_path) == 1
    stored = (record := next(tmp_path.glob("*.json"))).read_bytes()
    monkeypatch.setenv("ANSWER", "crash")
    with pytest.warns(RuntimeWarning, match="worker process died"):
        assert np.isnan(accuracy(FromEnvironment(), tmp_path))
    assert record.read_bytes() == stored


def test_a_checkpoint_of_another_learner_is_not_resumed(computed, tmp_path, monkeypatch):
    def make(seed):
        return MLP(hidden=int(os.environ["HIDDEN"]), random_state=seed)

    def stop(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(scheduler, "CHECKPOINT_SECONDS", 0)
    for hidden, n_steps in ("4", 1), ("5", 3):
        monkeypatch.setenv("HIDDEN", "4")
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Records, "write", stop)
            accuracy(make, tmp_path / hidden, tasks)
        computed.clear()
        monkeypatch.setenv("HIDDEN", hidden)
        assert (
            accuracy(make, tmp_path / hidden, tasks) == evaluate(make(0), tasks(0)).average_accuracy
        )
        assert len(computed) == n_steps


def test_a_folder_changes_no_result_and_what_is_the_same_is_reused(computed, tmp_path):
    kinds = partial(MLP, hidden=4), partial(EWC, hidden=4), partial(GEM, hidden=4)
    kinds += partial(SOMLP, shape=(3, 3)), partial(ExperienceReplay, hidden=4)
    learners = {i: lambda seed, kind=kind: kind(random_state=seed) for i, kind in enumerate(kinds)}
    learners |= {"map": lambda seed: SubspaceMap(), "guess": Guess(), "SGD": SGDClassifier()}
    without, first, again = (
        compare(learners, {"a": tasks}, seeds=1, folder=folder).runs.drop(columns="seconds")
        for folder in (None, tmp_path, tmp_path)
    )
    assert without.equals(first) and first.equals(again) and len(computed) == 2 * len(learners)


SCRIPT = """
import numpy as np, torch
from somlearn.continual import compare

class Mine:
    def __init__(self):
        self.network, self.n_chunks = torch.nn.Linear(2, 2), 0

    def partial_fit(self, X, y):
        self.network.bias.data += torch.rand(2)
        self.n_chunks += 1

    def predict(self, X):
        return np.full(len(X), ANSWER if self.n_chunks > 1 else 0)

ones = [(np.zeros((4, 2)), [0, 1, 0, 1], np.zeros((1, 2)), [1])] * 2
runs = compare({"a": Mine()}, {"a": ones}, seeds=1, folder=".", n_jobs=1, progress=False).runs
print(runs.average_accuracy[0], runs.seconds[0])
"""


@pytest.mark.long
def test_a_network_in_a_script_is_reused_until_its_code_is_edited(tmp_path):
    printed = []
    for answer in "001":
        (script := tmp_path / "script.py").write_text(SCRIPT.replace("ANSWER", answer))
        ran = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
        assert ran.returncode == 0 and "begin differently" not in ran.stderr, ran.stderr
        printed.append(ran.stdout.split())
    assert printed[0] == printed[1] and [each[0] for each in printed] == ["0.0", "0.0", "1.0"]


def test_a_folder_of_format_1_is_left_as_it_is(computed, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "saved/format1_compare", tmp_path / "runs")
    stored = (record := next((tmp_path / "runs").glob("*.json"))).read_bytes()
    assert accuracy(SGDClassifier(), tmp_path / "runs", tasks) > 0 and record.read_bytes() == stored
    assert read_record(record)["run"] == json.loads(stored)["run"]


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
        record["run"]["problem"]["data"] = data.sha256
    monkeypatch.setattr(table1, "shipped_runs", lambda: runs)
    return data


def test_table_1_joins_without_being_run(computed, paper):
    streams = {"x": lambda seed: permuted(paper, random_state=seed), "y": tasks}
    streams["only seed 1"] = rotated(paper, random_state=1)
    results = compare({"MLP": Guess()}, streams, seeds=2, table1=True)
    joined = results.runs[results.runs.shipped]
    assert len(computed) == 6 and joined.groupby("stream").seed.agg(set).to_dict() == {
        "x": {0, 1},
        "only seed 1": {1},
    }
    assert {"MLP (shipped)", "GEM-High Mem"} < set(joined.learner)
    assert len(results.result("MLP (shipped)", "x").accuracy_during_learning) == 19
    assert joined.learner.nunique() == 7 and "another machine" in results.to_latex()
    assert joined[["overall_accuracy", "balanced_accuracy"]].isna().all(axis=None)  # not recorded


def test_table_1_comes_with_the_published_figures_and_lends_no_colour(computed, paper):
    mine = {f"mine {i}": Guess(i / 10) for i in range(3)} | {"ours": NearestMean()}
    results = compare(mine, {"p": permuted(paper, random_state=0)}, seeds=1, table1=True)
    published = results.summary().published.droplevel("stream")
    assert published["SOMLP_m"] == pytest.approx(0.854) and published.isna().sum() == 4
    assert r"& 85.4 $\pm$ 1.8 &" in results.to_latex() and "0.854" in repr(results)
    for ax in results.plot(), results.plot_memory():
        hollow = [x.get_ydata()[0] for x in ax.lines if x.get_markerfacecolor() == "white"]
        assert sorted(hollow) == pytest.approx(sorted(100 * published.dropna()))
        assert ax.get_legend().get_texts()[-1].get_text() == "published (Table 1)"
    colours = [line.get_color() for line in results.plot().lines[:11]]
    assert len(set(colours)) == 11 and set(colours) - set(PALETTE.values()) == set(colours[:3])
    assert colours[-1] == PALETTE["vermilion"]  # SOMLP_m's, as in the report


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
        ({"learners": {"a": Guess(fail=(x for x in "a"))}}, "cannot be made again"),
        ({"learners": {"a": partial(Guess, (x for x in "a"))}}, "cannot be sent to a worker"),
        ({"chunk_size": 0}, "chunk_size must be"),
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
