"""Saved models: those of every release still open, and a bad file gets one clear message."""

import json
import os
from enum import StrEnum
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from sklearn import config_context

import somlearn
from somlearn import MLP, SOC, SOM, AdaptiveSOC, Maze, SubspaceMap, TableMap, load
from somlearn.base import saving
from somlearn.base.migrations import upgrade_model
from somlearn.continual import SOMGate
from somlearn.lab.settings import read_settings

SAVED = Path(__file__).parents[1] / "saved"
X = np.random.RandomState(0).rand(40, 3)
y = (X[:, 0] > 0.5).astype(int)
TABLE = pd.DataFrame(
    {"number": X[:, 0], "day": (900 * X[:, 1]).astype("M8[D]"), "kind": X[:, 2] > 0.5}
)


def carry_on(model):
    """What `model` does after more learning. `saved/*/expected.json` holds it for each file."""
    if isinstance(model, SOC | AdaptiveSOC):
        return model.learn(Maze.one_wall(), n_steps=50).fitness_.sum(axis=-1)
    if isinstance(model, TableMap):
        found = model.annotate(TABLE.assign(number=TABLE.number**2))[
            ["node", "cluster", "distance"]
        ]
        return [*found.to_numpy().ravel(), *model.profile_.number, model.drift(TABLE[:20]).p_value]
    if type(model).__name__.startswith("SOM") and not hasattr(model, "pretrain"):
        return model.partial_fit(X).weights_ if type(model).__name__ == "SOM" else model.predict(X)
    if hasattr(model, "means_"):
        return model.partial_fit(X, y).decision_function(X[:4])
    return model.partial_fit(X, y, task=2).predict_proba(X[:4])


OLD_SUBSPACE_MAPS = sorted(SAVED.glob("format[12]*/SubspaceMap.safetensors"))
HELD_ITS_MOVES = SAVED / "format2" / "AdaptiveSOC.safetensors"  # it now learns from single steps
GO_ON_ALIKE = sorted({*SAVED.glob("*/*.safetensors")} - {*OLD_SUBSPACE_MAPS, HELD_ITS_MOVES})


@pytest.mark.parametrize("path", GO_ON_ALIKE, ids=lambda path: path.stem)
def test_a_model_of_an_earlier_release_opens_and_goes_on(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    assert np.allclose(carry_on(load(path)), expected, atol=1e-4)


@pytest.mark.parametrize("path", OLD_SUBSPACE_MAPS, ids=lambda path: path.parent.name)
def test_a_subspace_map_of_an_earlier_release_gives_its_old_answers_and_goes_on(path, tmp_path):
    expected = json.loads((path.parent / "SubspaceMap_answers.json").read_text())
    opened = load(path)
    for model in opened, reloaded(opened, tmp_path):
        assert np.allclose(model.predict_proba(X), expected["predict_proba"], atol=1e-4)
        assert np.allclose(model.novelty(X), expected["novelty"], atol=1e-4)
        assert np.allclose(model.prototypes_, expected["prototypes"], atol=1e-4)
    wild = np.vstack([X[:29], [[-9999, 0, 0]]])
    assert opened.partial_fit(X, y).partial_fit(wild, y[:30]).score(X, y) > 0.9


def test_every_model_has_such_a_file():
    models = {name for name in somlearn.__all__ if hasattr(getattr(somlearn, name), "save")}
    assert models == {path.stem for path in SAVED.glob("*/*.safetensors")}


def test_an_adaptive_agent_of_an_earlier_release_keeps_its_actions_and_goes_on():
    folder = SAVED / "format1" / "adaptive"
    expected = json.loads((folder / "expected.json").read_text())
    agent = load(folder / "agent.safetensors")
    assert np.allclose([agent.act(10 * x[:2]) for x in X], expected["actions"])
    assert agent.learn(Maze.one_wall(), n_steps=50).n_steps_ == 3050


def test_an_adaptive_agent_that_held_its_moves_keeps_its_rules_and_goes_on():
    expected = json.loads(HELD_ITS_MOVES.with_name("AdaptiveSOC_answers.json").read_text())
    agent = load(HELD_ITS_MOVES)
    assert np.allclose([agent.act(10 * x[:2]) for x in X], expected["actions"], atol=1e-5)
    assert np.allclose(agent.rules(), expected["rules"], atol=1e-5)
    assert not np.allclose(agent.learn(Maze.one_wall(), n_steps=50).rules(), expected["rules"])


def test_an_untrained_agent_that_was_to_grow_its_map_can_still_move_it(caplog):
    old = {"class": "SOC", "settings": {"cell_size": 0.5, "map_rate": 0.1}, "state": {}}
    assert upgrade_model(old, 1)["settings"] == {"map_rate": 0.1} and "cell_size" in caplog.text


def test_a_gate_of_an_earlier_release_keeps_its_masks_and_goes_on():
    folder = SAVED / "format1" / "gate"
    expected = json.loads((folder / "expected.json").read_text())
    gate, x = SOMGate(3, (3, 4)), torch.tensor(X).float()
    gate.load_state_dict(safetensors.torch.load_file(folder / "state.safetensors"))
    assert np.allclose(gate.eval()(x[:4]), expected["masks"], atol=1e-5)
    gate.train()(x[:10])
    assert np.allclose(gate.prototypes, expected["prototypes"], atol=1e-6)


@pytest.mark.parametrize("profile", ["smoke", "quick", "paper"])
def test_the_settings_of_an_earlier_release_open_whole(profile):
    settings = read_settings(profile, SAVED / "format1" / "settings.ini")
    assert settings.profile.hidden == {"smoke": 72, "quick": 1152, "paper": 3200}[profile]
    assert settings.methods["mlp.permuted"]["learning_rate"] == 1.5e-5
    assert "soc.pendulum" not in settings.methods


SMALL = {
    **{name: {"shape": (2, 2)} for name in ("SOMClassifier", "SOMLP")},
    **{name: {"hidden": 4} for name in ("MLP", "EWC", "GEM", "ExperienceReplay")},
    "SubspaceMap": {},
    "GrowingSOMLP": {"hidden": 4, "shape": (2, 2)},
}
LABELS = {
    "big-endian": y.astype(">i4"),
    "long double": y.astype(np.longdouble),
    "Int64": pd.Series(10**17 + y, dtype="Int64"),
    "days": y.astype("M8[D]"),
    "nanoseconds": pd.Series(pd.to_datetime(10**18 + y)),
    "date objects": y.astype("M8[D]").astype(object),
    "durations": y.astype("m8[s]"),
    "categories": pd.Categorical.from_codes(y, ["", "naïve"]),
    "objects": np.array([np.str_("a"), StrEnum("Letter", "b").b], object)[y],
    "truth values": y > 0,
}


def reloaded(model, folder):
    model.save(folder / "model")
    with safetensors.safe_open(folder / "model", "numpy") as file:
        assert file.metadata()["somlearn_format"] == "3"
    return load(folder / "model")


@pytest.mark.parametrize("name", SMALL)
def test_a_classifier_is_saved_with_any_labels_that_it_learns(name, tmp_path):
    frame = pd.DataFrame(X.astype(">f8"), columns=["a", "$b$", "é"])
    for kind, labels in LABELS.items():
        model = getattr(somlearn, name)(**SMALL[name], random_state=0).fit(frame, labels)
        loaded = reloaded(model, tmp_path)
        assert (loaded.classes_ == np.unique(labels)).all(), kind
        assert np.array_equal(loaded.predict(frame), model.predict(frame)), kind
        assert loaded.score(frame, labels) == model.score(frame, labels), kind
        assert loaded.feature_names_in_.tolist() == list(frame)


@pytest.mark.parametrize(
    "settings",
    [
        {"init": pd.DataFrame(X[:4])},
        {"init": pd.DataFrame(X[:4]).astype("Float64")},
        {"init": torch.tensor(X[:4])},
        {"init": X[:4].astype(">f4")},
        {"init": X[:4].tolist()},
        {"device": torch.device("cpu")},
        {"shape": np.array([2, 2], ">i2"), "n_epochs": np.int8(2)},
    ],
)
def test_a_map_is_saved_with_any_settings_that_train(settings, tmp_path):
    som = SOM(**{"shape": (2, 2), "random_state": 0} | settings).fit(X)
    loaded = reloaded(som, tmp_path)
    assert np.array_equal(loaded.weights_, som.weights_)
    assert np.array_equal(loaded.fit(X).weights_, som.weights_)


def test_unusual_numbers_and_long_lists_are_saved(tmp_path):
    assert reloaded(MLP(learning_rate=Fraction(1, 4)), tmp_path).learning_rate == 0.25
    som = SOM(init=np.full((100, 100), 1 / 3).tolist())
    assert np.array_equal(reloaded(som, tmp_path).init, som.init)
    assert (tmp_path / "model").stat().st_size < 90_000  # as an array, not as text


def test_requests_for_metadata_and_the_kind_of_output_are_saved(tmp_path):
    with config_context(enable_metadata_routing=True):
        models = [
            SOM(shape=(2, 2)).set_fit_request(sample_weight="w").set_output(transform="pandas"),
            MLP(hidden=4).set_partial_fit_request(task=True).set_score_request(sample_weight=False),
            SubspaceMap().set_score_request(sample_weight=True),
        ]
    expected = [repr(model.get_metadata_routing()) for model in models]
    loaded = [reloaded(model.fit(X, y), tmp_path) for model in models]
    assert [repr(model.get_metadata_routing()) for model in loaded] == expected
    pd.testing.assert_frame_equal(loaded[0].transform(X), models[0].transform(X))


@pytest.fixture
def path(tmp_path):
    MLP(hidden=4, random_state=np.random.RandomState(0)).fit(X, y).save(tmp_path / "model")
    return tmp_path / "model"


def test_no_cut_and_no_changed_byte_goes_unnoticed(path):
    whole, expected = path.read_bytes(), load(path).predict_proba(X)
    for i in range(0, len(whole), 37):
        for damaged in whole[:i], whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :]:
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"damaged|newer"):
                load(path)
    path.write_bytes(whole)
    assert np.array_equal(load(path).predict_proba(X), expected)


def test_a_newer_file_asks_for_an_upgrade(path, monkeypatch):
    description, _ = saving.read_state(path)
    for change in {"class": "Future"}, {"settings": {"momentum": 0.9}}:
        saving.write_state(path, description | change)
        with pytest.raises(ValueError, match="Upgrade"):
            load(path)
    with monkeypatch.context() as patch:
        patch.setattr(saving, "MODEL_FORMAT", saving.MODEL_FORMAT + 1)
        saving.write_state(path, description)
    with pytest.raises(ValueError, match="newer somlearn"):
        load(path)


def test_other_files_are_refused(path):
    safetensors.numpy.save_file({"weights": X}, path)
    with pytest.raises(ValueError, match="not a model saved by somlearn"):
        load(path)
    with pytest.raises(FileNotFoundError, match="no saved model"):
        load(path.parent)


def test_saving_keeps_the_mode_and_writes_through_a_link(path):
    link = path.with_name("latest")
    link.symlink_to(path.name)
    for mode in 0o600, 0o664:
        path.chmod(mode)
        MLP(hidden=mode).save(link)
        assert link.is_symlink() and load(path).hidden == mode == path.stat().st_mode & 0o777


def test_what_is_not_a_file_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in tmp_path, tmp_path / "pipe":
        with pytest.raises(OSError, match="not a file"):
            MLP().save(path)
    assert (tmp_path / "pipe").is_fifo()


def test_a_full_disk_leaves_the_old_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"Cannot write .*model: No space"):
        MLP().save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["MLP", "SOMClassifier"])
def test_an_earlier_file_with_big_endian_labels_opens(name):
    model = load(SAVED / "format1" / "big_endian" / f"{name}.safetensors")
    assert model.classes_.tolist() == [0, 1] and set(model.predict(X)) <= {0, 1}
