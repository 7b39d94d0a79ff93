"""`compare` knows which shipped records are the rows of Table 1.

After a change to those runs, `python tests/lab/test_table1.py` writes `table1.json` again.
"""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd

from somlearn.continual.comparison.results import Comparison, row_of
from somlearn.continual.comparison.table1 import described, runs_on, shipped_runs
from somlearn.lab.runs import LEARNERS
from somlearn.lab.settings import read_settings
from somlearn.lab.studies import somlp

ROOT = Path(__file__).parents[2]
INDEX = ROOT / "somlearn/continual/comparison/table1.json"


def table1_runs():
    return [run for run in somlp.runs(read_settings("paper")) if run.labels["part"] == "table1"]


def index():
    runs = table1_runs()
    return {
        method: [run.name for run in runs if run.labels["method"] == method]
        for method in somlp.METHODS
    }


def test_the_index_names_the_runs_of_the_experiment():
    assert json.loads(INDEX.read_text()) == index(), "Run: python tests/lab/test_table1.py"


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
        run, row = record["run"], row_of(described(record), list(range(20)), False)
        assert row["needs_task"] == LEARNERS[run["learner"]].kind.needs_task
        assert row["pretrained"] == method.startswith("SOMLP")
        rows += [row | {"learner": method, "stream": run["problem"]["stream"], "seed": run["seed"]}]
    ours = Comparison(rows).summary()
    report = pd.read_csv(ROOT / "figures/somlp/table1.csv")
    assert (100 * ours.average_accuracy).round(1).tolist() == report.ours.tolist()
    assert ours.seeds.tolist() == report.seeds.tolist()


if __name__ == "__main__":
    INDEX.write_text(json.dumps(index(), indent=1) + "\n")
