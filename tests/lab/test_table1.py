"""`compare` finds which shipped records are the rows of Table 1."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from somlearn.base.records import digest
from somlearn.continual.comparison.results import Comparison, row_of
from somlearn.continual.comparison.table1 import runs_on, shipped_runs
from somlearn.lab.runs import LEARNERS
from somlearn.lab.settings import read_settings
from somlearn.lab.studies import somlp

ROOT = Path(__file__).parents[2]


def table1_runs():
    return [run for run in somlp.runs(read_settings("paper")) if run.labels["part"] == "table1"]


def test_they_are_exactly_the_runs_of_the_experiment():
    found = [(method, digest(record["run"])) for method, record in shipped_runs()]
    assert found == [(run.labels["method"], digest(run.configuration)) for run in table1_runs()]


def test_a_row_joins_the_stream_that_the_experiment_makes(digits):
    run = next(run for run in table1_runs() if run.seed == 1)
    problem = replace(run.problem, samples_per_task=len(digits.y_train))
    method, record = next(each for each in shipped_runs() if each[1]["run"] == run.configuration)
    record["run"]["problem"]["data"] = digits.sha256
    joined = [[*runs_on(problem.tasks(digits, seed), 1, [(method, record)])] for seed in (1, 2)]
    assert [*map(len, joined)] == [1, 0]


def test_the_rows_give_the_numbers_of_the_report():
    rows = []
    for method, record in shipped_runs():
        run, row = record["run"], row_of(record)
        assert row["needs_task"] == LEARNERS[run["learner"]].kind.needs_task
        assert row["pretrained"] == method.startswith("SOMLP")
        rows += [row | {"learner": method, "stream": run["problem"]["stream"], "seed": run["seed"]}]
    ours = Comparison(rows).summary()
    report = pd.read_csv(ROOT / "figures/somlp/table1.csv")
    assert (100 * ours.average_accuracy).round(1).tolist() == report.ours.tolist()
    assert ours.seeds.tolist() == report.seeds.tolist()
