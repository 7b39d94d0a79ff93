"""`somlearn verify` passes true records, fails false ones, and keeps to its time."""

from dataclasses import replace

import pytest

from somlearn.base.files import shipped
from somlearn.base.records import Records
from somlearn.lab import verification
from somlearn.lab.cli import main
from somlearn.lab.reproduction import Reproduction
from somlearn.lab.verification import agreement, in_turns


@pytest.fixture
def two_records(tmp_path, monkeypatch):
    """Two runs of the Empty Room, and a copy of their records that passes for the shipped one."""
    runs, copy = Reproduction("paper").runs(["soc"])[:2], Records(tmp_path)
    for run in runs:
        copy.write(run, Records(shipped("figures/records")).read(run))
    monkeypatch.setattr(Reproduction, "runs", lambda self, experiments: runs)
    monkeypatch.setattr(verification, "shipped", lambda name: tmp_path)
    return runs, copy


def test_a_false_record_is_named_and_fails_the_command(two_records, capsys):
    (true, false), copy = two_records
    record = copy.read(false)
    record["results"]["final_steps"] *= 1.2
    copy.write(false, record)
    assert main(["verify", "soc"]) == 1
    said = capsys.readouterr().out
    assert f"identical {true.name}" in said and f"differs   {false.name}" in said
    steps = [copy.read(run)["results"]["final_steps"] for run in (true, false)]
    assert said.count(f"(its 2 recorded seeds give {sum(steps) / 2:.2f} ± ") == 1


def test_true_records_pass_and_one_that_took_too_long_is_left_out(two_records, capsys):
    (_, long), copy = two_records
    copy.write(long, copy.read(long) | {"seconds": 601})
    assert main(["verify", "soc", "--minutes", "10"]) == 0
    assert "1 are identical, 0 agree and 0 differ. 1 were not" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("soc --minutes 0.000001", "No run was verified"),
        ("--minutes 0", "minutes must be"),
        ("--minutes nan", "minutes must be"),
        ("--seed -1", "seed must be"),
        ("sco", "Did you mean 'soc'"),
        ("real_data", "not sampled"),
        ("--data nowhere", "Put these four files in nowhere"),
    ],
)
def test_it_never_passes_without_verifying(arguments, message, capsys):
    assert main(["verify", *arguments.split()]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("recorded", "fresh", "word"),
    [
        ({"accuracy": [[0.5, 0.7]]}, {"accuracy": [[0.5, 0.73]]}, "agrees"),
        ({"accuracy": [[0.5, 0.7]]}, {"accuracy": [[0.5, 0.75]]}, "differs"),
        ({"accuracy": [[0.5, 0.7]]}, {"diverged": ""}, "differs"),
        ({"diverged": ""}, {"accuracy": [[0.5]]}, "differs"),
        ({"diverged": ""}, {"diverged": ""}, "identical"),
        ({"scores": [0, -100]}, {"scores": [5, -109]}, "agrees"),
        ({"scores": [0, -100]}, {"scores": [0, -89]}, "differs"),
    ],
)
def test_the_tolerances(recorded, fresh, word):
    assert agreement(recorded, fresh) == word


def test_every_learner_has_a_turn_before_any_has_a_second():
    runs = Reproduction("paper").runs(["soc"])
    runs += [replace(runs[0], learner=name) for name in ("MLP", "EWC")]
    order = in_turns(runs, seed=0)
    assert {run.learner for run in order[:3]} == {"SOC", "MLP", "EWC"} and len(order) == len(runs)
    assert order == in_turns(runs, seed=0) != in_turns(runs, seed=1)
