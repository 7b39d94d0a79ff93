"""Saved models: those of every release still open, and a bad file gets one clear message."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import somlearn
from somlearn import MLP, SOC, Maze, base, load

SAVED = Path(__file__).parent / "saved"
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
    description = base.read_state(path)
    for change in {"class": "Future"}, {"settings": {"momentum": 0.9}}:
        base.write_state(path, description | change)
        with pytest.raises(ValueError, match="Upgrade"):
            load(path)
    with monkeypatch.context() as patch:
        patch.setattr(base, "FORMAT", base.FORMAT + 1)
        base.write_state(path, description)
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
