"""Every claim passes on made-up runs that agree with its paper, and fails on some that do not."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from somlearn import Maze
from somlearn.lab.report import estimate
from somlearn.lab.studies import soc, somlp
from somlearn.soc.engine.mazes import fewest_moves

STREAMS = somlp.STREAMS
MAZES = {"Empty Room": Maze.empty_room(), "One-Wall": Maze.one_wall()}
OWN_NODES = np.eye(20).reshape(20, 4, 5)
SHARED_NODES = OWN_NODES + np.eye(20, k=1).reshape(20, 4, 5)


def curve(fall):
    return np.linspace(95, 95 - fall, 20)


def somlp_runs():
    """Three close seeds of each published accuracy, with curves and masks as the text has them."""
    means = {
        (method, stream): published[stream][0]
        for method, published in somlp.PUBLISHED.items()
        for stream in STREAMS
    }
    means["SOMLP_s", "rotated"] = 62  # its published 59.1 only ties with EWC's
    means |= {("GEM-1280", stream): 80 for stream in STREAMS}
    rows = [
        {
            "method": method,
            "stream": stream,
            "learner": method[:5].split("-")[0],
            "part": "table1" if method in somlp.METHODS else "memory",
            "units": 1600 if "SOMLP" in method else 3200,
            "final": mean + noise,
            "during_learning": curve(noise + (20 if somlp.FORGETS.get(method) else 0)),
            "masks": OWN_NODES if stream == "permuted" else SHARED_NODES,
        }
        for (method, stream), mean in means.items()
        for noise in (-0.1, 0, 0.1)
    ]
    return pd.DataFrame(rows).assign(n_tasks=20, samples_per_task=60_000, full_data=True, data="")


def shortest_way(maze):
    """The distance from each square to the goal, and an action there that shortens it."""
    moves = fewest_moves(maze.plan.squares)[::-1]
    around = np.lib.stride_tricks.sliding_window_view(
        np.pad(moves, 1, constant_values=np.inf), (3, 3)
    )
    down, right = np.divmod(around.reshape(*moves.shape, 9).argmin(axis=-1), 3)
    return moves, np.dstack([right - 1, 1 - down])


def soc_runs():
    """Twenty close seeds of each experiment, as the paper describes it."""
    rows = []
    for name in soc.EXPERIMENTS:
        moves, behaviour = shortest_way(MAZES.get(name, MAZES["One-Wall"]))
        rows += [
            {
                "experiment": name,
                "seed": seed,
                "final_steps": soc.GUIDES.get(name, 14) * noise,
                "final_population": soc.POPULATIONS.get(name, 1100) * noise,
                "trials_to_20_steps": (3000 if "Test" in name else 6000) * noise,
                "late_spread": (2 if name == "Test B" else 1) * noise,
                "behaviour": behaviour,
                "fitness": -moves,
            }
            for seed, noise in enumerate(np.linspace(0.99, 1.01, 20))
        ]
    return pd.DataFrame(rows).assign(n_trials=200_000)


def claims_of(runs):
    claims = (soc if "experiment" in runs else somlp).all_claims(runs)
    return {claim.id: claim for claim in claims}


def changed(where, column, values):
    """The made-up runs, with other `values` for one experiment, or one (method, stream)."""
    runs = soc_runs() if isinstance(where, str) else somlp_runs()
    rows = (
        runs[runs.experiment == where] if "experiment" in runs else somlp.cell(runs, *where)
    ).index
    values = values if isinstance(values, list) else [values] * len(rows)
    new = dict(zip(rows, values, strict=True))
    return runs.assign(**{column: [new.get(i, old) for i, old in runs[column].items()]})


def short(method):
    return method.lower().replace(" mem", "")


# For each claim: the runs to change, the column, and a value that contradicts it.
FAILURES = {
    "on-par-with-ewc-permuted": (("SOMLP_m", "permuted"), "final", 88),
    "m-beats-ewc-rotated": (("SOMLP_m", "rotated"), "final", 55),
    "s-beats-ewc-rotated": (("EWC-High Mem", "rotated"), "final", 70),
    "mlp-last-permuted": (("MLP", "permuted"), "final", 67),
    "ewc-memory-permuted": (("EWC-High Mem", "permuted"), "final", 80),
    "ewc-memory-rotated": (("EWC-High Mem", "rotated"), "final", 60),
    "masks-permuted": (("SOMLP_m", "permuted"), "masks", np.ones((20, 4, 5))),
    "masks-rotated": (("SOMLP_m", "rotated"), "masks", OWN_NODES[[0, 1] * 10]),
    "test-b-unsteady": ("Test B", "late_spread", 0.5),
}
for s in STREAMS:
    FAILURES[f"m-beats-low-memory-{s}"] = ("GEM-Low Mem", s), "final", 90
    FAILURES[f"gem-beats-m-{s}"] = ("GEM-High Mem", s), "final", 75
    FAILURES[f"gem-memory-{s}"] = ("GEM-High Mem", s), "final", 60
    FAILURES[f"gem-middle-memory-{s}"] = ("GEM-1280", s), "final", 60
    for method, published in somlp.PUBLISHED.items():
        number, given = published[s]
        FAILURES[f"{short(method)}-{s}"] = (method, s), "final", number - max(given or 0, 2) - 0.1
    for method, forgets in somlp.FORGETS.items():
        fall = curve(4 if forgets else 6)
        FAILURES[f"{short(method)}-level-{s}"] = (method, s), "during_learning", fall
for name in soc.EXPERIMENTS:
    key = name.lower().replace(" ", "-")
    if name in MAZES:
        moves, behaviour = shortest_way(MAZES[name])
        FAILURES[f"{key}-steps"] = name, "final_steps", 1.11 * soc.GUIDES[name]
        FAILURES[f"{key}-behaviour"] = name, "behaviour", behaviour * [1, -1]
        FAILURES[f"{key}-fitness"] = name, "fitness", moves.clip(0, 99) % 3
    else:
        FAILURES[f"{key}-similar"] = name, "final_steps", 15.5
        FAILURES[f"{key}-sooner"] = name, "trials_to_20_steps", 7000
    if name in soc.POPULATIONS:
        FAILURES[f"{key}-population"] = name, "final_population", 0.89 * soc.POPULATIONS[name]


@pytest.fixture(scope="module")
def agreeing():
    return claims_of(somlp_runs()) | claims_of(soc_runs())


def test_every_reported_claim_has_a_failing_input(agreeing):
    reported = pd.read_csv(Path(__file__).parents[2] / "figures/claims.csv").id
    assert sorted(reported) == sorted(agreeing) == sorted(FAILURES)


@pytest.mark.parametrize("name", FAILURES)
def test_a_claim_passes_and_can_fail(name, agreeing):
    passed = "calibrated" if agreeing[name].rests_on == "a fit to this number" else "reproduced"
    assert agreeing[name].verdict == ("inconclusive" if name == "empty-room-behaviour" else passed)
    assert claims_of(changed(*FAILURES[name]))[name].verdict == "not reproduced"


@pytest.mark.parametrize(
    ("name", "change", "verdict"),
    [
        ("gem-low-permuted", (("GEM-Low Mem", "permuted"), "final", 88), "not reproduced (above)"),
        ("gem-low-permuted", (("GEM-Low Mem", "permuted"), "final", 58), "not reproduced (below)"),
        ("gem-low-permuted", (("GEM-Low Mem", "permuted"), "final", np.nan), "not reproduced"),
        ("one-wall-steps", ("One-Wall", "final_steps", 9), "not reproduced (below)"),
        ("test-a-population", ("Test A", "final_population", 600), "not reproduced (above)"),
        (
            "ewc-memory-rotated",
            (("EWC-High Mem", "rotated"), "final", [56, 58, 60]),
            "inconclusive",
        ),
        ("test-b-sooner", ("Test B", "trials_to_20_steps", [3500, 8000] * 10), "inconclusive"),
        ("test-a-sooner", ("Test A", "trials_to_20_steps", [9] * 19 + [np.nan]), "not reproduced"),
        (
            "m-beats-ewc-rotated",
            (("SOMLP_m", "rotated"), "final", [80, 80, np.nan]),
            "not reproduced",
        ),
        ("masks-permuted", (("SOMLP_m", "permuted"), "masks", 0 * OWN_NODES), "not reproduced"),
        ("one-wall-behaviour", ("One-Wall", "behaviour", np.ones((10, 10, 2))), "not reproduced"),
        ("empty-room-behaviour", ("Empty Room", "behaviour", np.ones((10, 10, 2))), "inconclusive"),
    ],
)
def test_noise_divergence_and_a_constant_action_earn_no_pass(name, change, verdict):
    assert claims_of(changed(*change))[name].outcome == verdict


@pytest.mark.parametrize(
    "smaller",
    [{"samples_per_task": 59_999}, {"n_tasks": 4}, {"units": 100}, {"full_data": False}],
)
def test_no_somlp_claim_is_judged_on_reduced_runs(smaller):
    claims = claims_of(somlp_runs().assign(**smaller))
    assert {claim.verdict for claim in claims.values()} == {"not tested"}


def test_no_soc_claim_is_judged_on_reduced_runs():
    for runs in soc_runs().assign(n_trials=199_999), soc_runs().query("seed < 19"):
        assert {claim.verdict for claim in claims_of(runs).values()} == {"not tested"}


def test_one_reduced_method_leaves_just_its_own_claims_untested():
    claims = claims_of(changed(("GEM-High Mem", "rotated"), "samples_per_task", 5120))
    untested = {name for name, claim in claims.items() if claim.verdict == "not tested"}
    assert untested == {
        f"{name}-rotated" for name in ("gem-high", "gem-beats-m", "gem-memory", "gem-high-level")
    }


def test_the_note_names_the_stream_if_a_method_is_reduced_on_just_one():
    runs = changed(("GEM-High Mem", "rotated"), "samples_per_task", 5120)
    assert somlp.scale_note(runs).endswith("Reduced to 5,120 a task: GEM-High Mem on rotated.")
    runs.loc[runs.method == "GEM-High Mem", "samples_per_task"] = 5120
    assert somlp.scale_note(runs).endswith("Reduced to 5,120 a task: GEM-High Mem.")


def test_only_gem_may_have_one_seed_and_its_claims_say_so():
    runs = somlp_runs()
    lone = runs.method.isin(["GEM-1280", "GEM-High Mem", "SOMLP_s"])
    runs = runs[~(lone & runs.duplicated(["method", "stream"]))]
    claims = claims_of(runs)
    for name in "gem-memory", "gem-middle-memory", "gem-beats-m", "gem-high-level":
        claim = claims[f"{name}-rotated"]
        assert claim.verdict == "reproduced" and "GEM-Low Mem's spread" in claim.claim
    assert claims["s-beats-ewc-rotated"].verdict == "inconclusive"
    runs.loc[somlp.cell(runs, "GEM-Low Mem", "rotated").index, "final"] = [66, 71, 76]
    assert claims_of(runs)["gem-middle-memory-rotated"].verdict == "inconclusive"


def test_the_intervals_are_scipys():
    first, second = np.random.default_rng(0).normal([[1], [0]], [[3], [1]], (2, 5))
    for ours, test in [
        (estimate(first, second[:3]), stats.ttest_ind(first, second[:3], equal_var=False)),
        (estimate(first), stats.ttest_1samp(first, 0)),
        (estimate(first[:1], second, noise=second), stats.ttest_ind(first[:1], second)),
    ]:
        expected = pytest.approx(tuple(test.confidence_interval()))
        assert (ours.value - ours.margin, ours.value + ours.margin) == expected
