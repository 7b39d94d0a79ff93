"""The README's code runs, its links lead somewhere, and its figures are those of the records."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

from somlearn.lab.peers.learner_benchmark import read_timings
from somlearn.lab.settings import read_settings

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(("block", "made"), list(enumerate(["tasks", "rows", "stream", "rules"])))
def test_the_code_runs(block, made):
    names = {}
    exec(re.findall(r"```python\n(.*?)```", README, re.DOTALL)[block], names)
    plt.close("all")
    assert len(names[made]) > 1


def test_the_links_lead_to_files():
    links = re.findall(r"\]\((?!https:)([^)#]+)", README)
    assert links and [link for link in links if not (ROOT / link).exists()] == []


def table(name, index=None):
    """A table of the report, which another test draws afresh from the records."""
    path = ROOT / "figures" / f"{name}.csv"
    rows = pd.read_csv(path, dtype=str, keep_default_na=False)
    return rows.set_index(index) if index else rows


def of_somlp():
    cells = table("somlp/table1")
    longest = cells.samples_per_task.astype(int).max()
    yield f"after {read_settings('paper').profile.n_tasks} tasks of {longest:,} digits"
    for method, rows in cells.groupby("method", sort=False):
        [seeds], lengths = set(rows.seeds), rows.samples_per_task.astype(int)
        shorter = lengths.map(" (only {:,} digits a task)".format).where(lengths < longest, "")
        ours = (rows.ours + " ± " + rows.spread).str.removesuffix(" ± ")
        ours += shorter + ", " + rows.verdict
        yield f"| {method} | {seeds} | {' | '.join(rows.published + ' | ' + ours)} |"
    mlp = table("beyond/somlp_misses", "method").loc["MLP"]
    yield f"({mlp['nearest reading']}) forgets down to {mlp['its accuracy']}"


def of_soc():
    room, wall = (table("claims", "id").loc[f"{maze}-steps"] for maze in ("empty-room", "one-wall"))
    guides = [each.published.removesuffix(" (a guide line)") for each in (room, wall)]
    assert room.verdict == wall.verdict and room.seeds == wall.seeds
    yield (
        f"{room.seeds} seeds: {room.ours} steps to the goal in the Empty Room (published: "
        f"{guides[0]}) and {wall.ours} in One-Wall ({guides[1]}), both {wall.verdict}"
    )


def of_growing():
    streams, cnn = (
        table(f"beyond/growing_{name}", ["method", "stream"]) for name in ("streams", "cnn")
    )
    ours = streams.loc["GrowingSOMLP"]
    mean, of_cnn = (each.accuracy.str.replace(" ± .*", "", regex=True) for each in (ours, cnn))
    yield (
        f"{mean.permuted}% on permuted, {mean.rotated}% on rotated and {mean.split}% on split "
        f"MNIST, and {mean['many permutations']}% on {ours.tasks['many permutations']} "
        f"permutations with smaller patches ({ours.seeds.permuted} seeds)"
    )
    pairs = {name: " and ".join(of_cnn[name]) for name, _ in of_cnn.index}
    yield (
        f"it gets {pairs['GrowingSOMLP']}, where replay of 200 rows gets "
        f"{pairs['replay of 200 rows']}, and replay of as many stored numbers "
        f"{pairs['replay of as many numbers']} ({cnn.seeds.min()} seeds)"
    )


def of_subspace_map():
    rows = table("beyond/subspace_streams", "method").replace(" ± .*", "", regex=True)
    ours, joint, replay = (rows.loc[name] for name in ("SubspaceMap", "Joint", "Replay-5120"))
    yield (
        f"{ours.permuted}% on permuted, {ours.rotated}% on rotated and {ours.split}% on split "
        f"MNIST ({ours.seeds} seeds)"
    )
    assert joint.seeds == replay.seeds
    yield f"Over {joint.seeds} seeds, a network of {joint['hidden units']} units"
    yield f"with {replay['hidden units']} units"
    yield f"{replay.name} gets {replay.permuted}, {replay.rotated} and {replay.split}"
    yield f"{joint.permuted}, {joint.rotated} and {joint.split} on all tasks at once"


def of_real_data():
    rows = table("beyond/real_data", "set").drop(columns="ours less the best")
    marked = rows.where(
        rows.astype(float).lt(rows.astype(float).max(axis=1), axis=0), "**" + rows + "**"
    )
    for name in rows.index[:8]:
        pairs = marked.loc[name] + " / " + marked.loc[f"{name}, 5 a class"]
        yield f"| {name} | {' | '.join(pairs)} |"
    yield f"| average | {' | '.join(rows.loc['average'])} |"
    yield f"| {' | '.join(rows.columns[1:])} |"


def of_tables():
    odd, alike = (table(f"beyond/tables_{name}", "table") for name in ("anomalies", "agreement"))
    yield f"On [{sum(not name.startswith('mean') for name in odd.index)} real tables"
    yield "AUROC of {}, and an isolation forest with {}".format(*odd.loc["mean of all"])
    yield "(adjusted Rand {} and {})".format(*alike.loc["mean of all"])


def of_adaptive_soc():
    peers = table("beyond/adaptive_peers", ["problem", "method", "steps"])
    wall = peers.loc["One-Wall", "SOC.adaptive()", "100000"]
    fewest = table("soc/summary", "experiment")["fewest steps possible"]["One-Wall"]
    yield (
        f"a median of {wall['median']} steps in One-Wall after 100,000 steps of learning "
        f"({wall.seeds} seeds); the fewest possible is {fewest}"
    )
    tasks = table("beyond/adaptive_tasks", "task")
    earned = {
        name: f"{float(each):.0f}".replace("-", "−") for name, each in tasks["median"].items()
    }
    classic = tasks[:"Pendulum"]
    yield f"after {int(classic.steps.max()):,} steps (medians of {classic.seeds.min()} seeds)"
    yield ", ".join(f"{earned[name]} on {name}" for name in classic.index)
    yield f"{earned['LunarLander']} on LunarLander"
    yield f"{earned['Noisy Pendulum']} on a pendulum with a noisy sensor"
    yield f"{earned['Noisy MountainCar']} on such a mountain car"
    toys = table("beyond/adaptive_toy_text").filter(like="to arrive").replace("not yet", "inf")
    ours, theirs = toys.astype(float).to_numpy().T
    yield f"under half of its steps on {(ours < theirs / 2).sum()} of the {len(toys)} toy-text"
    mazes = table("beyond/adaptive_mazes")["SOC.adaptive()"].astype(float)
    yield f"In {(mazes > 2).sum()} of {len(mazes)} random mazes"
    rules = table("beyond/adaptive_rules")
    least = min(int(each.rstrip("%")) for each in rules["gain kept"])
    yield f"at most {rules['rules kept'].astype(int).max()} rules keep at least {least}%"


def of_speed():
    runs = read_timings(ROOT / "figures/benchmarks/som.json")
    runs = runs.query("task == 'batch' and radius == 0 and side < 100").set_index("library")
    xpysom = runs.ratio["xpysom"]
    yield f"{xpysom.min():.1f} to {xpysom.max():.1f} times as fast as XPySom"


def of_the_map():
    gates = table("beyond/map_controls_somlp", "gate").replace(" ± .*", "", regex=True)
    both, usual = gates.permuted + " and " + gates.rotated, gates.loc["k-means, 20 centres"]
    yield (
        f"20 centres gives {usual.permuted} (permuted) and {usual.rotated} (rotated), and one with "
        f"40 gives {both['k-means, 40 centres']}, where the map gives {both.iloc[0]}. With 10, "
        f"fewer than the tasks, it gives {both['k-means, 10 centres']}"
    )
    cells = table("beyond/map_controls_soc", "cells").replace(" ± .*", "", regex=True)
    known, unknown = (each for _, each in cells.groupby("case", sort=False))
    steps, trials = known["final steps"], known["trials to get under 20 steps"].astype(int)
    yield (
        f"{steps['a fixed grid']} steps against the map's {steps.iloc[0]}, and learns "
        f"{trials.iloc[0] / trials['a fixed grid']:.0f} times sooner"
    )
    yield f"{unknown['final steps'].iloc[0]} against {unknown['final steps']['a fixed grid']}"


def test_every_figure_comes_from_the_records():
    prose = re.sub(r"(?s)```.*?```|\]\([^)]*\)|<img[^>]*>", "", README)
    prose = " ".join(prose[prose.index("## Results") : prose.index("## Cite")].split())
    papers = of_somlp, of_soc, of_the_map
    ours = of_growing, of_subspace_map, of_real_data, of_tables, of_adaptive_soc
    for source in *papers, *ours, of_speed:
        for phrase in source():
            assert phrase in prose
            prose = prose.replace(phrase, "")
    assert re.findall(r".{0,30}\d.{0,30}", prose.replace("Table 1", "")) == []
