"""Results do not change unnoticed, and agree with Avalanche's.

After a change that is meant to alter results, raise the revision in `lab/runs`,
and run `python tests/lab/test_references.py` to write `references.json` again.
"""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from somlearn.base.files import shipped
from somlearn.base.records import Records
from somlearn.continual import evaluate, mnist
from somlearn.lab.agents import MazeTrials, PolicyTest
from somlearn.lab.peers import avalanche
from somlearn.lab.runs import Run
from somlearn.lab.streams import StreamProblem

REFERENCES = Path(__file__).with_name("references.json")
stream = partial(StreamProblem, n_tasks=3, samples_per_task=200, split="test", test_samples=10)
RUNS = [
    Run("MLP", {"hidden": 32}, stream("rotated"), 0),
    Run("EWC", {"hidden": 32}, stream("permuted"), 0),
    Run("GEM", {"hidden": 32}, stream("rotated"), 0),
    Run("SOMLP", {"shape": (8, 8)}, stream("permuted", pretraining="all tasks"), 0),
    Run(
        "KMeansGate", {"hidden": 30, "n_centres": 3}, stream("permuted", pretraining="all tasks"), 0
    ),
    Run("GrowingSOMLP", {"hidden": 32}, stream("permuted", samples_per_task=600), 0),
    Run("ToldTheTask", {"hidden": 32, "shape": (1, 1)}, stream("split"), 0),
    Run("GrowingCNN", {}, stream("rotated"), 0),
    Run("ReplayCNN", {}, stream("rotated"), 0),
    Run("RandomMasks", {"hidden": 200}, stream("permuted"), 0),
    Run("ExperienceReplay", {"hidden": 32}, stream("split"), 0),
    Run("StreamingLDA", {}, stream("rotated", order="returning"), 0),
    Run("SubspaceMap", {"node_size": 10}, stream("rotated", order="fading"), 0),
    Run("QLearning", {}, PolicyTest([10_000], maze="one_wall"), 0),
    Run("TileSarsa", {}, PolicyTest([20_000], env="MountainCar-v0", test_every=20), 0),
    Run("AdaptiveSOC", {}, PolicyTest([3000], env="Pendulum-v1", test_every=20), 0),
    Run("SOC", {}, MazeTrials("one_wall", {}, n_trials=200), 0),
    Run("GridSOC", {"initial_weights": (0, 10), "map_rate": 0}, MazeTrials("one_wall", {}, 200), 0),
]


def reference(run):
    work = run.job(mnist(sample=True)).start()
    while work.done < 1:
        work.advance()
    if hasattr(work.model, "_weights"):
        learnt = work.model._weights[2]
    elif isinstance(run.problem, StreamProblem):
        learnt = work.accuracy[-1] / 100  # a few rows may fall the other way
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
