"""The networks and the gate among users' data, scikit-learn and torch's global settings."""

import pickle
import subprocess
import sys
import warnings
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from sklearn.base import clone
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

from somlearn import EWC, GEM, MLP, SOMLP, ExperienceReplay
from somlearn.continual import SOMGate, permuted
from somlearn.continual.data.result import Result
from somlearn.continual.plotting import figures

NETWORKS = [
    MLP(hidden=20, learning_rate=0.1),
    EWC(hidden=20),
    GEM(hidden=20),
    SOMLP(shape=(4, 5), mask_width=5),
    ExperienceReplay(hidden=20),
]
y = np.arange(200) % 2
X = np.random.default_rng(0).normal(size=(200, 3)) / 4 + np.eye(3)[y]


@pytest.fixture(params=NETWORKS, ids=lambda each: type(each).__name__)
def learner(request):
    return clone(request.param).set_params(random_state=0)


def test_scikit_learns_checks(learner):
    calls_partial_fit = [
        "check_estimators_partial_fit_n_features",
        "check_fit_score_takes_y",
        "check_n_features_in_after_fitting",
    ]
    expected = dict.fromkeys(calls_partial_fit * learner.needs_task, "needs task=")
    unscaled = ["check_fit_check_is_fitted", "check_fit_idempotent", "check_n_features_in"]
    expected |= dict.fromkeys(unscaled, "X is too large")  # their rows lie around (100, 100)
    for result in check_estimator(learner, expected_failed_checks=expected, on_skip=None):
        if result["status"] == "xfail":
            assert result["expected_to_fail_reason"] in str(result["exception"])


def test_the_mlp_does_not_load_gems_solver():
    code = (
        "import sys; from somlearn import MLP; assert 'somlearn.continual.gem' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series(10**17 + y, dtype="Int64"),
        pd.Series(pd.to_datetime(["2020-01-01", "2021-01-01"])[y]),
        pd.Series(["cat", "dog"] * 100, dtype="category"),
        y.astype(bool),
    ],
    ids=["large", "dates", "categories", "booleans"],
)
def test_labels_come_back_exactly(learner, labels):
    learner.partial_fit(X, labels, classes=labels[:2], task=0)
    assert list(learner.predict(np.eye(3)[:2])) == list(labels[:2])
    assert learner.fit(X, labels).score(X, labels) > 0.9


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (X[:3], ["a", np.nan, "b"], "missing value in row 1"),
        (X[:3], pd.Series(["a", "b", None], dtype="string"), "missing value in row 2"),
        (X[:3], np.ma.masked_equal([0, 1, 9], 9), "missing value in row 2"),
        (X[:3], ["0", "1", "0"], "not in classes"),
        (np.ma.masked_greater(X[:3], 0.5), y[:3], "NaN"),
        (pd.DataFrame(X[:3, :2]).assign(day=pd.Timestamp(0)), y[:3], r"columns \['day'\]"),
    ],
)
def test_what_cannot_be_read_is_named_and_changes_nothing(learner, rows, labels, message):
    before = pickle.dumps(learner.fit(X, y))
    with pytest.raises(ValueError, match=message):
        learner.partial_fit(rows, labels, task=0)
    assert pickle.dumps(learner) == before


def test_no_method_reads_under_a_mask(learner):
    learner.fit(X, y)
    for method in {"predict", "predict_proba", "pretrain", "gates"} & {*dir(learner)}:
        with pytest.raises(ValueError, match="NaN"):
            getattr(learner, method)(np.ma.masked_greater(X, 1))


def test_a_missing_class_is_refused(learner):
    with pytest.raises(ValueError, match="classes contains NaN"):
        learner.partial_fit(X[:2], ["a", "b"], classes=["a", "b", np.nan], task=0)


def test_fit_keeps_requests_for_metadata(learner):
    with sklearn.config_context(enable_metadata_routing=True):
        learner.set_score_request(sample_weight=True).fit(X, y)
        assert learner.get_metadata_routing().score.requests["sample_weight"] is True


@pytest.mark.parametrize("n_rows", [1, 10, 300])
@pytest.mark.parametrize("shift", [0, 127.5])
def test_pixels_up_to_255_are_refused(learner, digits, n_rows, shift):
    pixels, labels = 255 * digits.X_train[:n_rows] - shift, digits.y_train[:n_rows]
    with pytest.raises(ValueError, match=r"Divide pixels by 255.*StandardScaler"):
        learner.partial_fit(pixels, labels, range(10), task=0)


def test_tiny_inputs_are_refused(learner):
    with pytest.raises(ValueError, match=r"too small.*StandardScaler"):
        learner.fit(X / 10_000, y)


@pytest.mark.parametrize("n_rows", [1, 10, 300])
def test_scaled_data_and_embeddings_raise_no_alarm(learner, digits, n_rows):
    normal = np.random.default_rng(0).normal(size=(300, 4096))
    pixels, labels = digits.X_train[:300], digits.y_train[:n_rows]
    for rows in pixels, scale(pixels.astype(float)), 2 * normal, normal.clip(0), normal / 64:
        fitted = clone(learner).partial_fit(rows[:n_rows], labels, range(10), task=0)
        assert fitted.n_features_in_ == rows.shape[1]


def test_large_inputs_pass_at_a_rate_that_suits_them(digits):
    pixels, labels = 255 * digits.X_train[:2000], digits.y_train[:2000]
    learner = MLP(hidden=100, learning_rate=5e-5, random_state=0).fit(pixels, labels)
    assert learner.score(pixels, labels) > 0.6


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


GLOBAL_SETTINGS = {
    "meta": lambda: torch.device("meta"),  # what torch.set_default_device enters for good
    "float64": lambda: default_dtype(torch.float64),
    "bfloat16": lambda: default_dtype(torch.bfloat16),
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
}


@pytest.mark.parametrize("setting", GLOBAL_SETTINGS)
@pytest.mark.parametrize("algorithm", ["fast", "plain"])
def test_torchs_global_settings_change_nothing(learner, algorithm, setting):
    def answers():
        model = clone(learner).set_params(algorithm=algorithm, device=torch.device("cpu"))
        if hasattr(model, "pretrain"):
            model.pretrain(X[:20]).gates(X)
        for task in range(3):
            model.partial_fit(X[:35], (y[:35] + task) % 2, [0, 1], task=task)
        return model.predict_proba(X)

    state = torch.get_rng_state()
    with GLOBAL_SETTINGS[setting]():
        under_it = answers()
    assert np.array_equal(under_it, answers())
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("setting", GLOBAL_SETTINGS)
def test_they_change_nothing_in_a_gate_that_exists(setting):
    x, (gate, other) = (
        torch.tensor(X[:9]).float(),
        (SOMGate(3, (2, 4), random_state=0) for _ in "ab"),
    )
    with GLOBAL_SETTINGS[setting]():
        masks = gate(x), gate.eval()(x)
    torch.testing.assert_close(masks, (other(x), other.eval()(x)), rtol=0, atol=0)


def test_a_new_gate_follows_torchs_defaults_as_a_layer_does():
    with torch.device("meta"), default_dtype(torch.float64):
        masks = SOMGate(3, (2, 4))(torch.ones(5, 3))
    assert masks.is_meta and masks.shape == (5, 8) and masks.dtype == torch.float64


class Gated(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.hidden = SOMGate(3, (2, 4), random_state=0), torch.nn.Linear(3, 8)

    def forward(self, x):
        return self.hidden(x) * self.gate(x)


@pytest.mark.parametrize("strict", [False, True])
def test_a_network_with_a_gate_is_exported_for_any_batch_size(strict):
    network, x = Gated(), torch.tensor(X).float()
    network(x[:10])
    sizes = ({0: torch.export.Dim("rows")},)
    program = torch.export.export(network.eval(), (x[:4],), dynamic_shapes=sizes, strict=strict)
    assert "mkldnn" not in str(program.graph)
    for rows in x[:1], x:
        torch.testing.assert_close(program.module()(rows), network(rows), rtol=0, atol=1e-4)


def test_a_gate_that_opens_nearly_all_says_once_what_to_set_and_that_helps(digits):
    stream = permuted(digits, n_tasks=2, samples_per_task=5000, random_state=0)
    rows = torch.tensor(np.concatenate([stream.unlabelled(0.1), stream[0].train()[0]]))

    def open_units(**settings):
        gate = SOMGate(784, (16, 16), random_state=0, **settings)
        return [gate(x)[0].count_nonzero() for x in rows.split(10)][-1]

    with pytest.warns(UserWarning, match="of its 256 units.*schedule_samples") as caught:
        assert open_units() > 200
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        assert open_units(schedule_samples=100_000) < 256 / 2


def test_a_gate_refuses_a_short_stream_and_says_what_to_use():
    gate, x = SOMGate(784, (12, 12), schedule_samples=11_000), torch.ones(2, 784)
    with pytest.raises(ValueError, match="GrowingSOMLP"):
        gate(x)
    assert gate.eval()(x).shape == (2, 144)  # so that a saved one still answers


def test_distances_that_overflow_leave_a_gate_as_it_was():
    gate = SOMGate(3, (2, 4), random_state=0)
    before = gate.prototypes.clone()
    with pytest.raises(FloatingPointError, match="scale X"):
        gate(torch.full((2, 3), 1e30))
    assert torch.equal(gate.prototypes, before) and gate.n_samples_seen == 0


def test_text_in_the_figures_stays_text():
    text = "price_$_per_$"
    curves, styles = {text: [Result(np.eye(2))]}, {text: ("blue", "o")}
    lines = figures.plot_accuracy(curves, {}, styles=styles, title=text)
    lines.figure.canvas.draw()
    figures.legend_below(lines.figure)
    masks = figures.plot_masks(np.ones((1, 2, 2)), title=text)
    for ax in lines, masks, figures.plot_distances(np.eye(2), title=text):
        ax.figure.canvas.draw()
        assert ax.get_title() == text
