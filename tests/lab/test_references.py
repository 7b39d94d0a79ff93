"""Results do not change unnoticed, and agree with Avalanche's.

After a change that is meant to alter results, raise the learner's revision in `lab/02_runs`, and
run `python tests/test_references.py` to write `references.json` again.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from somlearn.continual import evaluate, mnist
from somlearn.lab.peers import avalanche
from somlearn.lab.running.records import Records
from somlearn.lab.running.runs import Run
from somlearn.lab.running.work import start_work
from somlearn.lab.settings import shipped
from somlearn.soc.engine.agent import ADAPTIVE

REFERENCES = Path(__file__).with_name("references.json")
STREAM = {"split": "test", "n_tasks": 3, "samples_per_task": 200, "test_samples": 10}
RUNS = [
    Run("MLP", {"hidden": 32}, STREAM | {"stream": "rotated"}, 0),
    Run("EWC", {"hidden": 32}, STREAM | {"stream": "permuted"}, 0),
    Run("GEM", {"hidden": 32}, STREAM | {"stream": "rotated"}, 0),
    Run("SOMLP", {"shape": (8, 8)}, STREAM | {"stream": "permuted", "pretraining": "all tasks"}, 0),
    Run("RandomMasks", {"hidden": 200}, STREAM | {"stream": "permuted"}, 0),
    Run("ExperienceReplay", {"hidden": 32}, STREAM | {"stream": "split"}, 0),
    Run("StreamingLDA", {}, STREAM | {"stream": "rotated", "order": "returning"}, 0),
    Run("SubspaceMap", {"node_size": 10}, STREAM | {"stream": "rotated", "order": "fading"}, 0),
    Run("QLearning", {}, {"maze": "one_wall", "steps": [10_000]}, 0),
    Run("SOC", ADAPTIVE, {"maze": "random", "maze_seed": 100, "steps": [100_000]}, 0),
    Run("SOC", {}, {"maze": "one_wall", "rules": {}, "n_trials": 200}, 0),
]


def reference(run):
    work = start_work(run, mnist(sample=True), "cpu")
    while work.done < 1:
        work.advance()
    if hasattr(work.model, "_weights"):
        learnt = work.model._weights[2]
    elif "stream" in run.problem:
        learnt = work.evaluation.accuracy[-1] / 100  # a few rows may fall the other way
    else:
        learnt = work.results().get("scores") or work.model.history_.sum()
    return [round(float(each), 6) for each in learnt]


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.learner)
def test_a_result_changes_only_with_its_revision(run):
    expected = json.loads(REFERENCES.read_text())
    assert run.name in expected, "The name holds the revision: write references.json again"
    assert np.allclose(reference(run), expected[run.name], rtol=0, atol=1e-4), "Raise the revision"


@pytest.mark.parametrize("run", [run for run in avalanche.COMPARISONS if run.settings["aligned"]])
def test_our_baselines_score_what_avalanche_did(run):
    theirs = Records(shipped("figures/records")).read(run)["results"]["avalanche"]["accuracy"]
    ours = evaluate(avalanche.our_learner(run), avalanche.stream_of(run), test_samples=1)
    assert np.allclose(ours.accuracy[-1], theirs, atol=0.01)


if __name__ == "__main__":
    REFERENCES.write_text(json.dumps({run.name: reference(run) for run in RUNS}, indent=1) + "\n")
