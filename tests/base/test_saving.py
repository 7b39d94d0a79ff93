"""Saved models: those of every release still open, and a bad file gets one clear message."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

import somlearn
from somlearn import MLP, SOC, Maze, load
from somlearn.base import files
from somlearn.continual import SOMGate
from somlearn.lab.settings import read_settings

SAVED = Path(__file__).parents[1] / "saved"
X = np.random.RandomState(0).rand(40, 3)
y = (X[:, 0] > 0.5).astype(int)


def carry_on(model):
    """What `model` does after more learning. `saved/*/expected.json` holds it for each file."""
    if isinstance(model, SOC):
        return model.learn(Maze.one_wall(), n_steps=50).fitness_.sum(axis=-1)
    if type(model).__name__.startswith("SOM") and not hasattr(model, "pretrain"):
        return model.partial_fit(X).weights_ if type(model).__name__ == "SOM" else model.predict(X)
    return model.partial_fit(X, y, task=2).predict_proba(X[:4])


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/*.safetensors")), ids=lambda path: path.stem)
def test_a_model_of_an_earlier_release_opens_and_goes_on(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    assert np.allclose(carry_on(load(path)), expected, atol=1e-4)


def test_every_model_has_such_a_file():
    models = {name for name in somlearn.__all__ if hasattr(getattr(somlearn, name), "save")}
    assert models == {path.stem for path in SAVED.glob("*/*.safetensors")}


def test_an_adaptive_agent_of_an_earlier_release_keeps_its_actions_and_goes_on():
    folder = SAVED / "format1" / "adaptive"
    expected = json.loads((folder / "expected.json").read_text())
    agent = load(folder / "agent.safetensors")
    assert np.allclose([agent.act(10 * x[:2]) for x in X], expected["actions"])
    assert np.allclose(carry_on(load(folder / "agent.safetensors")), expected["fitness"])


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
    assert settings.methods["soc.pendulum"] == {"action_repeat": 3, "cell_size": 0.4}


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
    description = files.read_state(path)
    for change in {"class": "Future"}, {"settings": {"momentum": 0.9}}:
        files.write_state(path, description | change)
        with pytest.raises(ValueError, match="Upgrade"):
            load(path)
    with monkeypatch.context() as patch:
        patch.setattr(files, "FORMAT", files.FORMAT + 1)
        files.write_state(path, description)
    with pytest.raises(ValueError, match="newer somlearn"):
        load(path)


def test_other_files_are_refused(path):
    safetensors.numpy.save_file({"weights": X}, path)
    with pytest.raises(ValueError, match="not a model saved by somlearn"):
        load(path)
    with pytest.raises(FileNotFoundError, match="no saved model"):
        load(path.parent)


def test_a_full_disk_leaves_the_old_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"Cannot write .*model: No space"):
        MLP().save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]
