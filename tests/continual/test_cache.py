"""How `compare` makes a learner for each run, and the fingerprints that name its result."""

import importlib
import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import SGDClassifier
from sklearn.multiclass import OneVsRestClassifier

from somlearn import MLP
from somlearn.continual import Stream, fading, permuted
from somlearn.continual.comparison import cache
from somlearn.continual.comparison.cache import Recipe, fingerprint, stream_fingerprint
from somlearn.continual.data.evaluation import count_numbers

SOURCE = """
import abc, contextlib, dataclasses, enum, functools, threading
import numpy as np

SCALE, WORDS, TABLE, LOCK = 101, {"a", "b", "c", 102}, np.array([103]), threading.Lock()

class Mode(enum.Enum):
    ON = 104

def inner(x=105, *, y=106):
    return inner and x + y

@functools.lru_cache
def cached():
    return 107

@contextlib.contextmanager
def wrapped():
    yield 108

def closure(n):
    return lambda: n

class Base(abc.ABC):
    level = 109

    @property
    def size(self):
        return 110

    @functools.cached_property
    def once(self):
        return 111

    @staticmethod
    def static():
        return [inner() + SCALE for _ in WORDS if _ in {"a", "b", 112}]

@dataclasses.dataclass
class Mine(Base):
    rate: float = 1.0
    hook = staticmethod(closure(113))

    def predict(self, X):
        with wrapped(), LOCK:
            return cached() + TABLE + Mode.ON.value + self.once + np.sum(114)

learner = Mine(rate=115)
"""


def learner_in(source):
    exec(source, names := {"__name__": "__main__"})
    return names["learner"]


def key(learner):
    cache.hash_of_package.cache_clear()
    return Recipe(learner).fingerprint


@pytest.mark.parametrize(
    ("old", "new"),
    [*((str(n), "999") for n in range(101, 116)), ("np.sum", "np.max"), ("x + y", "x - y")],
)
def test_any_change_to_the_code_or_a_setting_is_seen(old, new):
    assert key(learner_in(SOURCE.replace(old, new))) != key(learner_in(SOURCE))


def test_comments_lines_unused_code_and_use_change_nothing():
    learner = learner_in("# A note.\n\n" + SOURCE + "def unused(): return 1")
    type(learner)().predict(None)
    assert key(learner) == key(learner_in(SOURCE))


def test_it_is_the_same_in_another_process_to_which_the_learner_travels():
    code = (
        "import pickle, sys; from somlearn.continual.comparison.cache import *\n"
        f"exec({SOURCE!r}); print(Recipe(learner).fingerprint)\n"
        "del Mine, Base, cached; recipe, draw = pickle.load(sys.stdin.buffer)\n"
        "print(recipe(0).predict(None), draw(0))"
    )

    def draw(seed):
        import torch  # The other process has not loaded it yet.

        return torch.rand(1).item()

    recipe, draw = Recipe(learner_in(SOURCE)), Recipe(draw)
    printed = subprocess.check_output(
        [sys.executable, "-c", code],
        input=pickle.dumps((recipe, draw)),
        env=os.environ | {"PYTHONHASHSEED": "5"},
    )
    here = recipe.fingerprint, recipe(0).predict(None), draw(0)
    assert printed.decode().split() == [*map(str, here)]


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes a module of the user's, and imports it afresh."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def written(name, source):
        (tmp_path / f"{name}.py").write_text(source)
        importlib.invalidate_caches()
        monkeypatch.delitem(sys.modules, name, raising=False)
        monkeypatch.setitem(sys.modules, name, importlib.import_module(name))
        return sys.modules[name]

    return written


@pytest.mark.parametrize(
    "source",
    [
        "import my_helpers\ndef make(seed): return my_helpers.step()",
        "from my_helpers import step\ndef make(seed): return step()",
        "def make(seed):\n from my_helpers import step\n return step()",
        "def make(seed):\n import os, my_helpers as h\n return h.step()",
    ],
)
def test_a_helper_in_another_file_is_seen(module, source):
    keys = []
    for value in 1, 1, 2:
        module("my_helpers", f"def step(): return {value}")
        keys.append(key(module("my_method", source).make))
    assert keys[0] == keys[1] != keys[2]


def test_a_file_that_was_edited_and_not_imported_again_is_not_taken_for_the_new(module, tmp_path):
    old, new = module("my_method", "def make(seed): return 1").make, "def make(seed): return 2"
    (tmp_path / "my_method.py").write_text(new)
    assert key(old) != key(module("my_method", new).make)


def test_a_variable_is_seen_though_the_file_no_longer_names_it(module, tmp_path):
    method = module("my_method", "RATE = 1\ndef make(seed): return RATE")
    (tmp_path / "my_method.py").write_text("\ndef other(): pass")
    before, method.RATE = key(method.make), 2
    assert key(method.make) != before


def test_a_variable_that_is_only_named_like_an_attribute_changes_nothing(module):
    method = module("my_method", "results = 1\ndef make(seed): return seed.results")
    before, method.results = key(method.make), 2
    assert key(method.make) == before


def test_the_code_that_runs_is_the_code_that_was_hashed(module, monkeypatch):
    sent = pickle.dumps(Recipe(module("my_method", "def make(seed): return 'old'").make))
    module("my_method", "def make(seed): return 'edited meanwhile'")
    monkeypatch.setattr(cache, "_MADE_HERE", {})
    assert pickle.loads(sent)(0) == "old"


def test_a_network_is_hashed_by_its_weights():
    layers = [torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)]
    assert fingerprint(layers[0]) != fingerprint(layers[1])
    layers[1].load_state_dict(layers[0].state_dict())
    assert fingerprint(layers[0]) == fingerprint(layers[1])


def test_a_stream_is_hashed_by_its_samples_and_their_order(digits):
    def tables(last_value=0, last_label=1):
        X, y = np.zeros((2500, 2)), np.arange(2500) % 2
        X[-1, -1] = last_value
        return Stream.from_tasks([(X, y, X[:2], [0, last_label])])

    def images(data=digits, seed=0):
        return permuted(data, n_tasks=2, samples_per_task=50, random_state=seed)

    blank = replace(digits, test_images=0 * digits.test_images)
    streams = [tables(), tables(1), tables(0, 0), images(), images(seed=1), images(blank)]
    hashes = [*map(stream_fingerprint, [*streams, fading(images(), random_state=0)])]
    assert len(set(hashes)) == len(hashes)
    assert [stream_fingerprint(tables()), stream_fingerprint(images())] == [hashes[0], hashes[3]]


class Drawn:
    def __init__(self, size=1, random_state=None):
        self.size, self.random_state = size, random_state
        self.weights = np.random.default_rng(random_state).random(size)


class Unkept:
    def __init__(self, seed=0):
        self.weights = np.random.default_rng(seed + 1).random(1)


class Halved:
    def __init__(self, rate, random_state=None):
        self.rate, self.random_state = rate / 2, random_state


class Wider(MLP):
    def __init__(self, extra=1, **settings):
        super().__init__(**settings)
        self.extra = extra


@pytest.mark.parametrize("kind", [Drawn, Unkept])
def test_a_constructor_that_draws_is_given_the_seed(kind):
    first, again, other = (Recipe(kind())(seed).weights for seed in (0, 0, 1))
    assert first == again != other and key(kind()) == key(kind())


class Network:
    def __init__(self, rate=0.1):
        self.rate, self.layer = rate, torch.nn.Linear(2, 1)
        self.groups = [{"params": list(self.layer.parameters()), "lr": rate}]


@pytest.mark.filterwarnings("error")
def test_a_network_without_a_seed_is_drawn_anew_for_each():
    first, again, other = (Recipe(Network())(seed).layer.bias for seed in (0, 0, 1))
    assert first == again != other and key(Network()) == key(Network()) != key(Network(0.2))


@pytest.mark.parametrize(
    "change",
    [
        lambda learner: learner.layer.load_state_dict(Network().layer.state_dict()),
        lambda learner: learner.groups[0].update(lr=0.5),
        lambda learner: delattr(learner, "rate"),
        lambda learner: setattr(learner, "needs_task", True),
        lambda learner: setattr(learner, "means", {0: np.ones(2)}),
    ],
)
def test_a_learner_that_was_changed_after_it_was_made_is_refused(change):
    change(learner := Network())
    with pytest.raises(ValueError, match=r"cannot be made again.*lambda seed: Network"):
        Recipe(learner)


def test_a_constructor_that_changes_its_argument_is_refused():
    with pytest.raises(ValueError, match="another 'rate'"):
        Recipe(Halved(1))


def test_a_subclass_keeps_the_settings_of_its_base():
    wider = Recipe(Wider(2, hidden=7))(3)
    assert (wider.extra, wider.hidden, wider.random_state) == (2, 7, 3)


def test_an_estimator_starts_untrained_and_is_seeded_throughout():
    given = OneVsRestClassifier(SGDClassifier(alpha=0.5)).fit([[0], [1]], [0, 1])
    made = Recipe(given)(3)
    assert (made.estimator.alpha, made.estimator.random_state) == (0.5, 3)
    assert not hasattr(made, "classes_") and given.estimator.random_state is None


def test_stored_numbers_are_counted_once_wherever_they_are():
    learner = Drawn(size=5)
    learner.network, learner.same, learner.itself = torch.nn.Linear(3, 2), learner.weights, learner
    learner.memory = [(np.zeros(4), 1), (np.zeros(4), 0)]
    assert count_numbers(learner) == 5 + 8 + 10
