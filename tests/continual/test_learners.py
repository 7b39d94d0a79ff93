"""The contract that every network keeps, and each fast step against its plain one."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from somlearn import EWC, GEM, MLP, SOMLP, ExperienceReplay, load
from somlearn.continual import evaluate, permuted, rotated
from somlearn.continual.ewc import consolidate, train_ewc
from somlearn.continual.learners.base import as_network, choose_device, initial_layers
from somlearn.continual.learners.baselines import KMeansGate, RandomMasks

LEARNERS = [
    MLP(hidden=40, learning_rate=0.1),
    EWC(hidden=40),
    GEM(hidden=40, memory=64, n_tasks=4),
    SOMLP(shape=(8, 10), schedule_samples=5000, decay=2, learning_rate=0.03),
    ExperienceReplay(hidden=40, memory=25),
]
VARIANTS = [
    MLP(hidden=33, batch_size=7),
    EWC(hidden=40, memory=150, fisher="per_sample", strength=1),
    GEM(hidden=40, memory=64, n_tasks=4, strength=0),
    GEM(hidden=70, memory=1600, n_tasks=4, batch_size=40),
    SOMLP(shape=(5, 7), training_mask="sample", loss="mean", batch_size=7),
    SOMLP(shape=(5, 7), mask_cutoff=0, mask_scaling="none", mask_width=5, compound_decay=True),
    SOMLP(shape=(5, 7), mask_scaling="none", mask_cutoff=0.9),  # no gate ever opens
    SOMLP(shape=(5, 7), neighbourhood="exponential", map_rate=0.5, batch_size=100),
]


@pytest.fixture(params=LEARNERS, ids=lambda each: type(each).__name__)
def learner(request):
    return clone(request.param).set_params(random_state=0)


@pytest.fixture(scope="module")
def stream(digits):
    return permuted(digits, n_tasks=4, samples_per_task=400, random_state=0)


def feed(learner, stream, parts):
    for task, start, stop in parts:
        learner.partial_fit(*stream[task].train(start, stop), classes=range(10), task=task)
    return learner


def assert_same_weights(first, second, **tolerance):
    torch.testing.assert_close(
        first._weights, second._weights, **(tolerance or {"rtol": 0, "atol": 0})
    )


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


@pytest.mark.parametrize("make", [permuted, rotated])
@pytest.mark.parametrize("model", LEARNERS + VARIANTS, ids=repr)
def test_the_fast_step_is_the_plain_one(digits, model, make, monkeypatch):
    stream = make(digits, n_tasks=4, samples_per_task=400, random_state=0)
    fast, plain = (
        clone(model).set_params(algorithm=each, random_state=0) for each in ("fast", "plain")
    )
    margins, n_ties = [], 0
    monkeypatch.setattr(torch, "relu", lambda z: margins.append(z.abs().min().item()) or z.relu())
    for task in range(4):
        margins.clear()
        for each in fast, plain:
            feed(each, stream, [(task, 0, 400)])
        try:
            assert_same_weights(fast, plain, rtol=0, atol=1e-4)
        except AssertionError:
            # Rounding, which differs between processors, decides whether a unit is on if its input
            # is within one rounding of zero. After one such tie the two go on from the same place.
            terms = stream[task].train()[0] @ np.abs(plain._weights[0][:-1])
            n_ties += 1
            if n_ties > 1 or min(margins) > np.finfo(np.float32).eps * terms.mean():
                raise
            fast = deepcopy(plain).set_params(algorithm="fast")
    assert np.abs(fast._weights[2]).max() > 1e-3  # biases start at zero: something was learnt


@given(
    seed=st.integers(0, 1000),
    sizes=st.lists(st.integers(1, 12), min_size=1, max_size=5),
    index=st.integers(0, len(LEARNERS) - 1),
)
def test_fast_and_plain_agree_on_dense_tables_with_returning_tasks(seed, sizes, index):
    random, both = np.random.default_rng(seed), []
    calls = [
        (random.normal(size=(n, 3)), random.integers(3, size=n), int(random.integers(3)))
        for n in sizes
    ]
    for algorithm in "fast", "plain":
        both.append(
            clone(LEARNERS[index]).set_params(algorithm=algorithm, batch_size=4, random_state=0)
        )
        for X, y, task in calls:
            both[-1].partial_fit(X, y, classes=range(3), task=task)
    assert_same_weights(*both, rtol=0, atol=1e-4)


class TwoMockGPUs(torch.overrides.TorchFunctionMode):
    """Notes each GPU that a tensor is asked for on, and makes the tensor on the CPU."""

    def __init__(self):
        super().__init__()
        self.asked = set()

    def __torch_function__(self, function, types, arguments=(), options=None):
        def on_cpu(value):
            if isinstance(value, str | torch.device) and str(value).startswith("cuda"):
                self.asked.add(str(value))
                return "cpu"
            return value

        options = {name: on_cpu(value) for name, value in (options or {}).items()}
        return function(*map(on_cpu, arguments), **options)


@pytest.fixture
def gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    return TwoMockGPUs()


BASELINES = [RandomMasks(hidden=40, share=0.3), KMeansGate(hidden=40, n_centres=4)]


def answers(model, stream, device):
    model = clone(model).set_params(device=device, random_state=0)
    if hasattr(model, "pretrain"):
        model.pretrain(stream.unlabelled(0.1))
    feed(model, stream, [(task, 0, 45) for task in range(3)])
    return model.predict_proba(stream[0].test(20)[0])


@pytest.mark.parametrize("gpu", ["cuda", "cuda:1", torch.device("cuda", 0)], ids=str)
@pytest.mark.parametrize("model", LEARNERS + BASELINES, ids=lambda each: type(each).__name__)
def test_a_gpu_takes_the_plain_steps(model, gpu, gpus, stream, monkeypatch):
    on_cpu = answers(model, stream, "cpu")
    for name in "base", "baselines", "ewc", "somlp", "gem":
        module = sys.modules[f"somlearn.continual.learners.{name}"]
        for step in "fast_descend", "fast_gates", "gram_project", "tiled_project":
            monkeypatch.delattr(module, step, raising=False)
    with gpus:
        assert np.allclose(answers(model, stream, gpu), on_cpu, atol=1e-4)
    assert gpus.asked == {str(gpu)}


def test_a_device_that_is_not_there_is_refused(gpus, monkeypatch):
    def refuses(device, message):
        with pytest.raises(ValueError, match=message):
            MLP(hidden=4, device=device).fit(np.eye(2), [0, 1])

    refuses("cuda:2", "the last GPU here is 'cuda:1'")
    for device in "cuda:-1", "cuda:", "cuda:01", "mps", torch.device("meta"), 1, None:
        refuses(device, "Unknown device")
    assert choose_device("auto") == "cuda"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for device in "cuda", "cuda:1":
        refuses(device, "no CUDA GPU")
    assert choose_device("auto") == "cpu"


@pytest.mark.cuda
@pytest.mark.parametrize("model", BASELINES, ids=lambda each: type(each).__name__)
def test_the_baselines_on_cuda_agree_with_the_cpu(model, stream):
    assert np.allclose(answers(model, stream, "cuda"), answers(model, stream, "cpu"), atol=1e-3)


@pytest.mark.cuda
def test_cuda_agrees_with_the_cpu(learner, stream):
    on_gpu = clone(learner).set_params(device="cuda")
    assert evaluate(on_gpu, stream).average_accuracy == pytest.approx(
        evaluate(learner, stream).average_accuracy, abs=0.01
    )
    assert_same_weights(on_gpu, learner, rtol=0, atol=1e-3)


@pytest.mark.cuda
def test_threads_share_a_gpu(learner, stream):
    def learn(_):
        return feed(
            clone(learner).set_params(device="cuda"), stream, [(0, 0, 400), (1, 0, 400)] * 3
        )

    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(learn, range(3)))
    alone = learn(0)
    for each in together:
        assert_same_weights(each, alone)


def test_it_learns_and_a_seed_fixes_how(learner, stream):
    again, other = clone(learner), clone(learner).set_params(random_state=1)
    states = np.random.get_state()[1].copy(), torch.get_rng_state()  # noqa: NPY002
    for each in learner, again, other:
        feed(each, stream, [(0, 0, 400)] * 4)
    assert learner.score(*stream[0].test()) > 0.6
    assert_same_weights(learner, again)
    assert not np.allclose(learner._weights[0], other._weights[0])
    assert np.array_equal(states[0], np.random.get_state()[1])  # noqa: NPY002
    assert torch.equal(states[1], torch.get_rng_state())


def test_a_saved_model_goes_on_as_if_never_stopped(learner, stream, tmp_path, device):
    learner.set_params(device=device)
    feed(learner, stream, [(0, 0, 400), (1, 0, 5)]).save(tmp_path / "model")
    loaded, rest = load(tmp_path / "model"), [(1, 5, 400), (2, 0, 400)]
    assert loaded.get_params() == learner.get_params()
    assert_same_weights(feed(loaded, stream, rest), feed(learner, stream, rest))


def test_many_batches_in_one_call_are_taken_in_order(learner, stream):
    one_by_one = feed(
        clone(learner), stream, [(t, i, i + 10) for t in range(3) for i in range(0, 60, 10)]
    )
    assert_same_weights(
        feed(learner, stream, [(t, 0, 60) for t in range(3)]), one_by_one, rtol=0, atol=1e-5
    )


def test_a_row_is_predicted_alone(learner, stream):
    feed(learner, stream, [(0, 0, 400), (1, 0, 400)])
    X = np.concatenate([stream[0].test(4)[0], stream[1].test(600)[0]])
    alone = np.concatenate([learner.predict_proba(row[None]) for row in X[:8]])
    assert np.allclose(learner.predict_proba(X)[:8], alone, atol=1e-4)


def test_the_batch_mask_is_an_option_that_reads_the_other_rows(stream):
    learner = feed(
        clone(LEARNERS[3]).set_params(random_state=0), stream, [(0, 0, 400), (1, 0, 400)]
    )
    X = np.concatenate([stream[0].test(1)[0], stream[1].test(99)[0]])
    learner.set_params(prediction_mask="batch")
    assert not np.allclose(learner.predict_proba(X)[0], learner.predict_proba(X[:1])[0], atol=0.01)


def test_labels_may_be_words_and_fit_starts_afresh(learner):
    X, y = np.tile(np.eye(2), (300, 1)), ["cat", "dog"] * 300
    assert learner.fit(np.eye(3), [1, 2, 3]).fit(X, y).predict(np.eye(2)).tolist() == ["cat", "dog"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: {"X": np.where(X > 0.9, np.nan, X), "y": y}, "NaN"),
        (lambda X, y: {"X": np.where(X > 0.9, np.inf, X), "y": y}, "infinity"),
        (lambda X, y: {"X": X[:, :-1], "y": y}, "783 features"),
        (lambda X, y: {"X": X[:0], "y": y[:0]}, "0 sample"),
        (lambda X, y: {"X": X, "y": y[:-1]}, "inconsistent"),
        (lambda X, y: {"X": X, "y": y + 5}, "not in classes"),
        (lambda X, y: {"X": X, "y": y, "classes": range(11)}, "classes must stay"),
        (lambda X, y: {"X": X * 1e30, "y": y}, "too large"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(learner, stream, spoil, message):
    before = pickle.dumps(feed(learner, stream, [(0, 0, 30)]))
    with pytest.raises((ValueError, FloatingPointError), match=message):
        learner.partial_fit(**spoil(*stream[1].train(0, 50)), task=1)
    assert pickle.dumps(learner) == before


def test_a_first_call_that_fails_leaves_it_untrained(learner):
    with pytest.raises(ValueError, match="needs classes"):
        learner.partial_fit(np.eye(2), [0, 1], task=0)
    with pytest.raises(NotFittedError, match="partial_fit"):
        learner.predict(np.eye(2))
    assert learner.partial_fit(np.eye(3), [0, 1, 1], [0, 1], task=0).n_features_in_ == 3


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (MLP(hidden=0), "hidden"),
        (MLP(hidden=10**9), "the limit is"),
        (MLP(hidden=()), "layers in hidden"),
        (MLP(hidden=(5, 2.5)), "hidden must be a whole number"),
        (MLP(hidden=(10**5, 10**5)), "the limit is"),
        (MLP(learning_rate=float("nan")), "learning_rate"),
        (MLP(batch_size=2.5), "batch_size"),
        (MLP(device="gpu"), "device"),
        (EWC(fisher="per-sample"), "Did you mean 'per_sample'"),
        (GEM(memory=5), "at least 20"),
        (SOMLP(shape=40), "shape must be a pair"),
        (SOMLP(shape=(10**5, 10**5)), "the limit is"),
        (SOMLP(radius=0), "radius"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(2), [0, 1])


def test_gem_needs_the_task_and_room_for_it(stream):
    learner = feed(GEM(hidden=8, memory=32, n_tasks=2), stream, [(0, 0, 400), (1, 0, 5), (1, 5, 9)])
    assert np.array_equal(learner._memory[0][1], stream[0].train(384)[1])
    assert learner.n_stored_ - learner.n_parameters_ == (16 + 9) * 785
    for task, message in (None, "needs task"), (2, "n_tasks=2"):
        with pytest.raises(ValueError, match=message):
            learner.partial_fit(*stream[2].train(), task=task)


def test_ewc_does_not_grow_with_the_tasks(stream):
    learner = EWC(hidden=8)
    stored = [feed(learner, stream, [(task, 0, 20)]).n_stored_ for task in range(4)]
    assert stored[1:] == [3 * learner.n_parameters_ + 8 * 785] * 3


def test_the_defaults_have_the_papers_size(stream):
    sizes = [feed(kind(), stream, [(0, 0, 1)]).n_parameters_ for kind in (MLP, EWC, GEM, SOMLP)]
    assert sizes == [2_544_010] * 3 + [2_526_410]


def test_pretraining_moves_only_the_map_and_its_clock_runs_on(stream):
    learner = SOMLP(shape=(4, 4), random_state=0).pretrain(stream.unlabelled(0.1))
    assert learner.gates(stream[0].test(3)[0]).max(axis=(1, 2)).tolist() == [1, 1, 1]
    with pytest.raises(NotFittedError):
        learner.predict(stream[0].test(3)[0])
    assert feed(learner, stream, [(0, 0, 25)]).n_samples_seen_ == 160 + 25


def test_closed_units_do_not_learn(stream):
    learner = SOMLP(shape=(16, 16), radius=1, random_state=0).pretrain(stream.unlabelled(1))
    before = feed(learner, stream, [(0, 0, 400)])._weights[0]
    changed = (feed(learner, stream, [(3, 0, 400)])._weights[0] != before).any(axis=0)
    first_task = learner.gates(stream[0].test()[0].mean(axis=0, keepdims=True)).ravel() > 0.5
    assert changed.any() and not changed[first_task].any()


@pytest.mark.parametrize("algorithm", ["fast", "plain"])
@pytest.mark.parametrize("scaling", ["peak", "none"])
@pytest.mark.parametrize("method", ["pretrain", "partial_fit", "gates", "predict"])
def test_distances_that_overflow_are_named_and_change_nothing(stream, algorithm, scaling, method):
    learner = SOMLP(shape=(5, 7), mask_scaling=scaling, algorithm=algorithm, random_state=0)
    before = pickle.dumps(feed(learner, stream, [(0, 0, 30)]))
    X, y = stream[0].train(30, 40)
    with pytest.raises((FloatingPointError, ValueError), match=r"diverged.*scale X|too large"):
        getattr(learner, method)(X * 1e30, *[y] * (method == "partial_fit"))
    assert pickle.dumps(learner) == before


DEEP = [clone(each).set_params(random_state=0) for each in LEARNERS if hasattr(each, "hidden")]


@pytest.mark.parametrize("model", DEEP, ids=lambda each: type(each).__name__)
def test_hidden_may_list_the_layers(model, stream, tmp_path):
    parts = [(0, 0, 400), (0, 0, 400), (1, 0, 50), (2, 0, 25)]
    number, one, two = (
        feed(clone(model).set_params(hidden=each), stream, parts) for each in (40, (40,), (40, 30))
    )
    assert_same_weights(number, one)
    assert two.n_parameters_ == 785 * 40 + 41 * 30 + 31 * 10
    assert two.score(*stream[0].test()) > 0.5
    two.save(tmp_path / "model")
    loaded, rest = load(tmp_path / "model"), [(2, 25, 50), (3, 0, 50)]
    assert loaded.hidden == (40, 30)
    assert_same_weights(feed(loaded, stream, rest), feed(two, stream, rest))


@pytest.mark.parametrize("algorithm", ["fast", "plain"])
def test_a_deep_ewc_merges_its_springs_and_learns_as_with_one_for_each_task(stream, algorithm):
    learner = EWC(hidden=(20, 15), algorithm=algorithm, random_state=0)
    network, springs = as_network(initial_layers([784, 20, 15, 10], np.random.default_rng(0))), []
    for number, task in enumerate(stream):
        X, y = map(torch.tensor, task.train(0, 100))
        learner.partial_fit(X, y, classes=range(10), task=number)
        train_ewc(network, springs, X, y.long(), 0.1, 10)
        springs.append(consolidate(network, X[:8], y[:8].long(), 3.0))
    assert np.allclose(learner.predict_proba(X), network(X).softmax(dim=1).detach(), atol=1e-4)
    assert learner.n_stored_ == 3 * learner.n_parameters_ + 8 * 785
