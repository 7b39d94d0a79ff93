"""Where jobs are computed, how many at a time, and what happens when a process dies."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

from somlearn.base import jobs as scheduler
from somlearn.base.jobs import Job, Work, compute, work_on
from somlearn.base.records import Records
from somlearn.base.threads import cores_given, map_in_order


class Call(Work):
    """Work of one step, which calls a function and notes when and where."""

    done = 0

    def __init__(self, function):
        self.function = function

    def advance(self):
        self.start, _, self.end = time.time(), self.function(), time.time()
        self.done = 1

    def results(self):
        return {"times": [self.start, self.end], "thread": threading.current_thread().name}


def jobs_of(*functions):
    return [Job(f"job{i}", {"i": i}, 1, partial(Call, each)) for i, each in enumerate(functions)]


def computed(folder, *functions, **options):
    jobs, records = jobs_of(*functions), Records(folder)
    compute(jobs, records, progress=False, **options)
    return [records.read(job)["results"] for job in jobs]


def cluster(n_workers, **options):
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    options = {"processes": False, "threads_per_worker": 1} | options
    return LocalCluster(n_workers=n_workers, **local, **options)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def meet(folder):
    """Return only when two calls are running at once."""
    (folder / f"{os.getpid()}-{threading.get_ident()}.here").touch()
    wait_for(lambda: len(list(folder.glob("*.here"))) >= 2)


def test_a_cluster_of_one_worker_computes_everything_and_uses_one_that_joins(tmp_path):
    with cluster(1) as workers:

        def join_later():
            wait_for(lambda: list(tmp_path.glob("*.here")))
            workers.scale(2)

        threading.Thread(target=join_later, daemon=True).start()
        both = [partial(meet, tmp_path)] * 2
        results = computed(tmp_path, *both, scheduler=workers.scheduler_address)
    assert all("Dask" in each["thread"] for each in results)


def test_n_jobs_limits_the_jobs_on_a_cluster(tmp_path):
    with cluster(2) as workers:
        naps = [partial(time.sleep, 0.1)] * 4
        results = computed(tmp_path, *naps, n_jobs=1, scheduler=workers.scheduler_address)
    times = sorted(each["times"] for each in results)
    assert all(first[1] <= second[0] for first, second in pairwise(times))
    assert all("Dask" in each["thread"] for each in results)


def test_a_job_that_kills_dasks_workers_is_explained(tmp_path):
    with (
        cluster(1, processes=True, scheduler_kwargs={"allowed_failures": 0}) as workers,
        pytest.raises(RuntimeError, match=r"workers died .* enough memory"),
    ):
        computed(tmp_path, partial(os._exit, 1), scheduler=workers.scheduler_address)


def test_a_lost_scheduler_is_explained(tmp_path):
    def close_later():
        wait_for(lambda: list(tmp_path.glob("*.here")))
        workers.sync(workers.scheduler.close)
        (tmp_path / "closed.here").touch()

    import dask

    impatient = dask.config.set({"distributed.comm.timeouts.connect": "2s"})  # for the tidying up
    with impatient, cluster(1) as workers, pytest.raises(OSError, match="Lost the Dask scheduler"):
        threading.Thread(target=close_later, daemon=True).start()
        computed(tmp_path, partial(meet, tmp_path), scheduler=workers.scheduler_address)


def test_a_job_that_kills_a_local_worker_is_explained(tmp_path):
    with pytest.raises(RuntimeError, match=r"worker process died.* enough memory"):
        computed(tmp_path, partial(os._exit, 1), n_jobs=2)


def test_when_told_to_keep_going_a_death_costs_no_job_beside_it_or_after_it(tmp_path):
    def meet_and_die():
        wait_for((tmp_path / "beside").exists)
        os._exit(1)

    def outlast():
        (tmp_path / "beside").touch()
        wait_for((tmp_path / "after").exists)

    jobs, records = jobs_of((tmp_path / "after").touch, outlast, meet_and_die), Records(tmp_path)
    errors = compute(jobs, records, n_jobs=2, progress=False, keep_going=True)
    assert [*errors] == ["job2"] and records.read(jobs[0]) and records.read(jobs[1])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"share_cores": True}, [1, 1, 1, 2, 4]),
        ({"share_cores": True, "n_jobs": 2}, [1, 1, 1, 1, 2]),
        ({"share_cores": True, "n_jobs": 64}, [1, 1, 1, 2, 4]),
        ({"share_cores": True, "scheduler": "a cluster"}, [1] * 5),
        ({}, [1] * 5),
    ],
)
def test_the_last_jobs_share_the_idle_cores(tmp_path, monkeypatch, options, expected):
    monkeypatch.setattr(scheduler, "cpu_count", lambda: 4)
    for place in "in_workers", "on_cluster":
        monkeypatch.setattr(scheduler, place, lambda calls, *_: scheduler.in_this_process(calls, 1))
    given = []
    computed(tmp_path, *[lambda: given.append(cores_given())] * 5, **options)
    assert given == expected and cores_given() == 1


def test_a_jobs_seconds_are_those_of_all_its_threads():
    def spin(seconds):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            pass

    (job,) = jobs_of(lambda: list(map_in_order(spin, [0.1, 0.1], cores_given())))
    assert work_on(job, n_cores=2)["seconds"] >= 0.2


def meet_and_stay(folder):
    meet(folder)
    time.sleep(600)


WORKERS = """
from test_scheduler import *
computed(Path(sys.argv[1]), *[partial(meet_and_stay, Path(sys.argv[1]))] * 2, n_jobs=2)
"""
KERNEL = """
import sys, nbformat.v4 as v4
from pathlib import Path
from somlearn.lab.notebooks import run_notebooks
cell = v4.new_code_cell("import time; open('1.here', 'w'); open('2.here', 'w'); time.sleep(600)")
notebook = v4.new_notebook(cells=[cell], metadata={"language_info": {"name": "python"}})
(path := Path(sys.argv[1]) / "sources/stays.ipynb").parent.mkdir()
path.write_text(v4.writes(notebook))
run_notebooks([path], Path(sys.argv[1]), {}, progress=False)
"""


@pytest.mark.parametrize("script", [WORKERS, KERNEL], ids=["workers", "kernel"])
def test_a_killed_command_leaves_no_process_behind(tmp_path, script):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    children = []
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parent
    ) as it:
        try:
            wait_for(lambda: len(list(tmp_path.glob("*.here"))) == 2)
            children = psutil.Process(it.pid).children(recursive=True)
            assert any(map(is_alive, children))
            it.kill()
            wait_for(lambda: not any(map(is_alive, children)))
        finally:
            for process in [it, *filter(is_alive, children)]:
                process.kill()
