"""Compiled code follows its source, and needs neither a cache nor the compiler."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import somlearn

MODULES = {
    "rewards": "GOAL = 1000\n",
    "rules": """
from .base.kernels import jitable
from .rewards import GOAL

@jitable
def reward(steps):
    return GOAL - 10 * steps
""",
    "loop": """
from . import rules
from .base.kernels import kernel

@kernel
def paid(steps):
    return rules.reward(steps)
""",
}


@pytest.fixture
def package(tmp_path):
    """A small installed somlearn, whose kernel has a function and a constant of other files."""
    package = tmp_path / "somlearn"
    (package / "base").mkdir(parents=True)
    for name in "kernels.py", "types.py":
        shutil.copy(Path(somlearn.__file__).parent / "base" / name, package / "base")
    for name, source in {"__init__": "", **MODULES}.items():
        (package / f"{name}.py").write_text(source)
    return package


def paid(package, **variables):
    """What the kernel returns in a new process, and how many forms of it came from the cache."""
    code = "from somlearn.loop import paid; print(paid(1), len(paid.stats.cache_hits))"
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | variables
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", code], cwd=package.parent, env=environment
    )
    return tuple(map(int, output.split()))


def test_an_upgrade_of_what_a_kernel_calls_renews_it(package):
    assert [paid(package), paid(package)] == [(990, 0), (990, 1)]
    (package / "rewards.py").write_text("GOAL = 2000\n")
    assert paid(package) == (1990, 0)
    (package / "rules.py").write_text(MODULES["rules"].replace("10 *", "20 *"))
    assert paid(package) == (1980, 0)


def test_kernels_work_where_no_folder_is_writable(package):
    # A file in a folder's place stops root too, which permissions would not.
    blocked = package / "__pycache__"
    blocked.touch()
    assert paid(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == (990, 0)
    assert not list(package.parent.rglob("*.nb[ic]"))


EVERY_KIND_OF_KERNEL = """
import numpy as np
from somlearn import EWC, GEM, SOC, SOM, SOMLP, Maze, SubspaceMap

X = np.random.default_rng(0).random((40, 3))
y = (X[:, 0] > 0.5).astype(int)
results = [SOM(shape=(3, 3), method=m, random_state=0).fit(X).weights_ for m in ("batch", "online")]
results += [SOC(random_state=0).learn(Maze.one_wall(), n_steps=200).fitness_.sum()]
small, tiled = (GEM(hidden=5, memory=n, n_tasks=2) for n in (4, 80))
for learner in EWC(hidden=5), small, tiled, SOMLP(shape=(2, 3)), SubspaceMap(node_size=8):
    learner.set_params(random_state=0).partial_fit(X, y, [0, 1], task=0)
    results.append(learner.partial_fit(X, 1 - y, task=1).predict_proba(X[:4]))
results = np.concatenate([np.ravel(each) for each in results]).tolist()
"""


def test_the_models_give_the_same_results_without_the_compiler():
    output = subprocess.check_output(
        [sys.executable, "-c", EVERY_KIND_OF_KERNEL + "print(results)"],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
    )
    exec(EVERY_KIND_OF_KERNEL, compiled := {})
    assert np.allclose(json.loads(output), compiled["results"], atol=1e-4)
