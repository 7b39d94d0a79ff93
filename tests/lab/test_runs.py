"""Long runs survive: checkpoints, kills, full disks, damaged records, two commands, and Dask."""

import json
import math
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from distributed import Client

from somlearn.base import jobs as scheduler
from somlearn.base.jobs import work_on
from somlearn.base.migrations import upgrade_record
from somlearn.base.records import Records
from somlearn.lab import reproduction
from somlearn.lab.agents import MazeTrials
from somlearn.lab.reproduction import Reproduction
from somlearn.lab.runs import LEARNERS, Run
from somlearn.lab.settings import DATA
from somlearn.lab.streams import StreamProblem

PROBLEM = StreamProblem("rotated", 8, 300, DATA["sample"].sha256, split="test", test_samples=50)
RUNS = [
    Run("EWC", {"hidden": 16}, PROBLEM, 0),
    Run("GEM", {"hidden": 16, "memory": 32, "n_tasks": 8}, PROBLEM, 0),
    Run(
        "SOMLP", {"shape": (4, 4), "batch_size": 300}, replace(PROBLEM, pretraining="all tasks"), 0
    ),
    Run("SOC", {}, MazeTrials("empty_room", {}, n_trials=45_000), 0),
]
GATHER = """
import sys
from test_runs import RUNS, Reproduction, scheduler
scheduler.CHECKPOINT_SECONDS = 0
Reproduction("smoke", sys.argv[1], jobs=1).gather(RUNS)
"""


@pytest.fixture(scope="module")
def unbroken(digits):
    return [work_on(run.job(digits))["results"] for run in RUNS]


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "CHECKPOINT_SECONDS", 0)  # a checkpoint after every chunk
    return Reproduction("smoke", tmp_path / "out", jobs=1, device="cpu")


def results(lab):
    return [lab.records.read(run)["results"] for run in RUNS]


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return value


@contextmanager
def started(*arguments, **options):
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        start_new_session=True,
        # A shell's background job ignores Ctrl-C, and hands that on to its children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_after_a_kill_it_resumes_to_the_same_records(lab, unbroken, monkeypatch):
    with started("-c", GATHER, lab.out, cwd=Path(__file__).parent):
        wait_for(lambda: list(lab.records.work.glob("gem-*.safetensors")))
    assert lab.records.read_checkpoint(RUNS[1])["done"] > 0
    resumed = []
    monkeypatch.setattr(
        scheduler, "work_on", lambda *given: resumed.append(given) or work_on(*given)
    )
    lab.gather(RUNS)
    assert next(given[1] for given in resumed if given[0].name == RUNS[1].name)["done"] > 0
    assert results(lab) == unbroken and not list(lab.records.work.glob("*.safetensors"))


def test_after_a_full_disk_it_resumes_to_the_same_records(lab, unbroken, monkeypatch):
    room = iter(range(6))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        lab.gather(RUNS)
    lab.gather(RUNS)
    assert results(lab) == unbroken


def test_two_commands_share_a_folder(lab, unbroken, caplog):
    with started("-c", GATHER, lab.out, cwd=Path(__file__).parent) as first:
        wait_for(lambda: list(lab.records.work.glob("*.safetensors")))
        lab.gather(RUNS)
        assert first.wait() == 0
    assert "Another command" in caplog.text and results(lab) == unbroken


@pytest.mark.parametrize(
    "damage", [lambda text: text[:99], lambda text: "[]", lambda text: text.replace("[[0.", "[[1.")]
)
def test_a_damaged_record_is_named_and_computed_again(lab, unbroken, caplog, damage):
    lab.gather(RUNS[:1])
    path = lab.records.path(RUNS[0])
    path.write_text(damage(path.read_text()))
    lab.gather(RUNS[:1])
    assert path.name in caplog.text and lab.records.read(RUNS[0])["results"] == unbroken[0]


def test_a_damaged_checkpoint_starts_its_run_again(lab, unbroken, caplog):
    lab.records.write_checkpoint(RUNS[0], {})
    next(lab.records.work.iterdir()).write_bytes(b"damaged")
    lab.gather(RUNS[:1])
    assert "starts again" in caplog.text and lab.records.read(RUNS[0])["results"] == unbroken[0]


def test_a_newer_record_is_refused_and_kept(lab):
    lab.records.write(RUNS[0], {"format": 3})
    with pytest.raises(ValueError, match="newer somlearn"):
        lab.gather(RUNS[:1])
    assert json.loads(lab.records.path(RUNS[0]).read_text())["format"] == 3


def test_recompute_keeps_the_old_records_until_done_and_resumes(lab, unbroken, monkeypatch):
    asked = []

    def one_run_then_stop(runs, *arguments, **options):
        asked.extend([len(runs)] * bool(runs))
        scheduler.compute(runs[:1], *arguments, **options)
        if len(runs) > 1:
            raise KeyboardInterrupt

    for run in RUNS[:2]:
        lab.records.write(run, {"results": "old"})
    monkeypatch.setattr(reproduction, "compute", one_run_then_stop)
    with pytest.raises(KeyboardInterrupt):
        lab.gather(RUNS[:2], recompute=True)
    assert lab.records.read(RUNS[0])["results"] == "old"
    lab.gather(RUNS[:2], recompute=True)
    assert (
        asked == [2, 1] and [lab.records.read(run)["results"] for run in RUNS[:2]] == unbroken[:2]
    )


def test_a_diverged_run_is_recorded_as_such(digits):
    run = Run("SOMLP", {"shape": (20, 20), "neighbourhood": "printed"}, PROBLEM, 0)
    assert "map diverged" in work_on(run.job(digits))["results"]["diverged"]


def test_dask_gives_the_same_records_though_a_worker_is_killed(lab, unbroken, tmp_path):
    folders = [tmp_path / name for name in ("scheduler", "first", "second")]
    for folder in folders:
        folder.mkdir()
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    contact = folders[0] / "contact.json"
    with started(
        "-m", "dask", "scheduler", *local, "--port", 0, "--scheduler-file", contact, cwd=folders[0]
    ):
        wait_for(lambda: contact.exists() and contact.read_text().endswith("}"))
        lab.scheduler, lab.jobs = json.loads(contact.read_text())["address"], None
        worker = ["-m", "dask", "worker", lab.scheduler, *local, "--nthreads", 1, "--no-nanny"]
        with (
            started(*worker, "--name", "first", "--local-directory", ".", cwd=folders[1]) as first,
            started(*worker, "--local-directory", ".", cwd=folders[2]),
            Client(lab.scheduler, set_as_default=False) as client,
        ):
            client.wait_for_workers(2, timeout=120)
            workers = client.scheduler_info()["workers"]
            address = next(each for each in workers if workers[each]["name"] == "first")

            def kill_when_busy():
                wait_for(
                    lambda: (
                        list(lab.records.work.glob("*.safetensors"))
                        and client.processing()[address]
                    )
                )
                first.kill()

            threading.Thread(target=kill_when_busy, daemon=True).start()
            lab.gather(RUNS)
            assert first.poll() == -signal.SIGKILL
    assert results(lab) == unbroken
    assert not [path for folder in folders[1:] for path in folder.rglob("*.json")]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {None: 4}),
        ({"device": "auto"}, {None: 1, 1: 3}),
        ({"device": "auto", "jobs": 8}, {8: 1, 1: 3}),
        ({"device": "cuda"}, {None: 1, 1: 3}),
        ({"device": "cuda", "jobs": 2}, {2: 4}),
    ],
)
def test_runs_on_a_gpu_take_turns_unless_asked(tmp_path, monkeypatch, options, expected):
    counts = Counter()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(
        reproduction,
        "compute",
        lambda jobs, records, n_jobs, **_: counts.update([n_jobs] * len(jobs)),
    )
    Reproduction("smoke", tmp_path, **options).gather(RUNS)
    assert counts == expected


@pytest.mark.parametrize("device", ["cuda", "auto"])
def test_with_a_scheduler_the_worker_chooses_the_device(tmp_path, monkeypatch, device):
    sent = []
    monkeypatch.setattr(reproduction, "compute", lambda jobs, *_, **__: sent.extend(jobs))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    Reproduction("smoke", tmp_path, device=device, scheduler="unused").gather(RUNS[:1])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert sent[0].start().model.device == "cuda"


def serves(run, **marks):
    """Whether a record of format 1 of `run`, with `marks` in its configuration, is found for it."""
    old = {"format": 1, "run": run.configuration | marks, "results": {}}
    return upgrade_record(old)["run"] == run.configuration


def test_an_old_record_is_found_under_its_old_name_and_left_as_it_is(tmp_path, monkeypatch):
    (old,) = (Path(__file__).parents[1] / "saved/format1_agents").glob("soc-*.json")
    shutil.copy(old, tmp_path)
    # The record is of the learner's first revision.
    monkeypatch.setitem(LEARNERS, "AdaptiveSOC", replace(LEARNERS["AdaptiveSOC"], revision=1))
    lab = Reproduction("paper", tmp_path)
    found = [run for run in lab.runs(["beyond_soc"]) if Records(tmp_path).read(run)]
    assert [run.learner for run in found] == ["AdaptiveSOC"] and found[0].name != old.stem
    assert (tmp_path / old.name).read_bytes() == old.read_bytes()

    (staged := lab.records.work / "recomputed").mkdir(parents=True)  # by a stopped --recompute
    shutil.copy(old, staged)
    lab.gather(found, recompute=True)
    assert lab.records.read(found[0]) and not list(staged.glob("*.json"))


@pytest.mark.parametrize("order", [None, "shuffled", "fading", "returning"])
@pytest.mark.parametrize("stream", ["permuted", "split"])
def test_an_old_record_that_was_tested_late_serves_no_run(digits, stream, order):
    for samples, batch_size in (300, 10), (600, 100), (250, 100), (205, 10), (700, 7):
        problem = replace(PROBLEM, stream=stream, samples_per_task=samples, order=order)
        ends = problem.tasks(digits, seed=0).ends
        old_chunk = math.ceil(math.gcd(2000, *ends) / batch_size) * batch_size
        was_late = math.gcd(2000, *ends) != old_chunk
        mlp, ewc = (Run(name, {"batch_size": batch_size}, problem, 0) for name in ("MLP", "EWC"))
        assert serves(mlp) == (not was_late) and serves(mlp, problem_revision=2) and serves(ewc)


def test_a_row_has_the_accuracy_just_after_each_of_shuffled_tasks(digits):
    problem = replace(PROBLEM, n_tasks=4, order="shuffled")
    streams = [each.tasks(digits, seed=0) for each in (problem, replace(problem, order=None))]
    shuffled, ascending = ([task.test(1)[0].tobytes() for task in each] for each in streams)
    assert shuffled != ascending and sorted(shuffled) == sorted(ascending)
    run = Run("MLP", {"hidden": (16, 8)}, problem, 0)
    row = run.row(work_on(run.job(digits)))
    short_tests = [*row["accuracy"][:-1], row["last_short_test"]]
    assert np.allclose(row["just_after"], [100 * each[-1] for each in short_tests])
    assert row["units"] == 24


def test_a_task_longer_than_the_data_repeats_every_image_equally(digits):
    X, y = replace(PROBLEM, samples_per_task=24_000).tasks(digits, seed=0)[0].train()
    assert np.bincount(y).tolist() == [2400] * 10 and len(np.unique(X.sum(axis=1))) <= 12_000


def test_a_record_of_format_1_still_opens(monkeypatch):
    monkeypatch.setitem(LEARNERS, "EWC", replace(LEARNERS["EWC"], revision=1))
    record = Records(Path(__file__).parents[1] / "saved/format1").read(RUNS[0])
    row = RUNS[0].row(record)
    assert row["result"].accuracy.shape == (8, 8) and len(row["during_learning"]) == 7
    assert row["final"] == pytest.approx(100 * np.mean(record["results"]["accuracy"][-1]))
