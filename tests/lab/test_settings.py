"""Settings files as people save and mistype them."""

import numpy as np
import pytest

from somlearn import EWC, GEM, SOC, SOMLP
from somlearn.lab.reproduction import EXPERIMENTS, Reproduction
from somlearn.lab.runs import LEARNERS
from somlearn.lab.settings import _checked, read_settings
from somlearn.lab.studies.somlp import reported

CLEAN = "[profile.smoke]\nseeds = 1\n[soc]\nshape = 4, 5\nclip_genes = false\n"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "mine.ini"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.upper().encode(),
        CLEAN.replace("\n", "  ; a remark, café\n\n").encode(),
        CLEAN.replace("clip", "\t clip").replace(" = ", ":").strip().encode(),
        CLEAN.replace("]", "]# a remark").replace("4, 5", "[4.0, 5e0]").encode(),
        CLEAN.replace("4, 5", "(4,5)").replace("1", "1.0").encode(),
    ],
)
def test_however_it_is_saved_it_means_the_same(file, content):
    file.write_bytes(content)
    settings = read_settings("smoke", file)
    assert settings.profile.seeds == 1 and settings.profile.n_tasks == 4
    assert settings.methods["soc"] == read_settings().methods["soc"] | {
        "shape": (4, 5),
        "clip_genes": False,
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[soc]\ndiscont = 0.5", "Did you mean 'discount'"),
        (b"[ewc.rotate]\nstrength = 1", "Did you mean 'ewc.rotated'"),
        (b"[profile.quick]\nsamples_per_tasks = 1", "Did you mean 'samples_per_task'"),
        (b"[soc]\ndiscount = 1.5", r"\[soc\]: discount must be .* at most 1; got 1.5"),
        (b"[soc]\ndiscount = 0,9", r"discount must be"),
        (b"[soc]\ndiscount =", r"discount must be"),
        (b"[mlp.rotated]\nlearning_rate = nan", "learning_rate must be"),
        (b"[mlp.rotated]\nhidden = 5", "no setting 'hidden'"),
        (b"[profile.quick]\nsamples_per_task = 60000", "at most 12,000"),
        (b"[profile.quick]\nsamples_per_task = 1,000", "samples_per_task = 1,000 is ambiguous"),
        (b"[profile.quick]\nsamples_per_task = 6.000", "samples_per_task = 6.000 is ambiguous"),
        (b"[profile.quick]\ngem_high_samples_per_task = 5,120", "5,120 is ambiguous"),
        (b"[profile.quick]\ngem_high_samples_per_task = 1, 2, 3", "must be a whole number"),
        (b"[profile.quick]\ngem_high_samples_per_task = 1, 0", "must be a whole number"),
        (b"[profile.quick]\nhidden = 1.500", "hidden = 1.500 is ambiguous"),
        (b"[ewc.rotated]\nstrength = 1.000\nbatch_size = 1.000", "batch_size = 1.000 is ambig"),
        (b"[soc]\nshape = 1.000, 2", "shape = 1.000, 2 is ambiguous"),
        (b"[soc]\ndiscount = 1.500", "at most 1; got 1.5"),
        (b"\n[mlp.permuted] learning_rate = 0.5", r"line 2: put what follows \[mlp.permuted\]"),
        (b"[soc]shape = [4, 5]", r"line 1: put what follows \[soc\]"),
        (b"[profile.quick]\nseeds = {[1]}", "seeds must be a whole number"),
        (b"[profile.quick]\nseeds = " + b"-" * 10_000, "the limit is 200 characters"),
        (b"seeds = 1", "no section headers"),
        (b"[soc]\nn_best = 1\nn_best = 2", "already exists"),
        (b"[soc]\n[SOC]", "twice"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        (b"#" * 2_000_000, "the limit is 1 MB"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_mistake_is_named_with_its_file(file, content, message):
    file.write_bytes(content)
    with pytest.raises(ValueError, match=message) as error:
        read_settings("quick", file)
    assert "mine.ini" in str(error.value)


@pytest.mark.parametrize("count", ["6000", "6000.0", "6000.000", "6e3", "6.000e3", "6_000"])
@pytest.mark.parametrize("real", ["0.001", "1.500", "3.000"])
def test_a_number_that_has_one_reading_is_taken(file, count, real):
    file.write_text(f"[profile.quick]\nsoc_trials = {count}\n[ewc.rotated]\nstrength = {real}")
    settings = read_settings("quick", file)
    assert repr(settings.profile.soc_trials) == "6000"
    assert settings.methods["ewc.rotated"]["strength"] == float(real)


@pytest.mark.parametrize("learner", [name for name, each in LEARNERS.items() if each.sections])
def test_every_setting_of_a_learner_is_checked(learner):
    section = LEARNERS[learner].sections[0]
    for key in LEARNERS[learner].kind().get_params():
        for text in "no", "", "{[1]}", "{1: 2}", "1j", "[[1], [2]]", "1e400":
            with pytest.raises(ValueError, match=key):
                _checked(section, {key: text})


@pytest.mark.parametrize(
    ("content", "changed"),
    [
        ("", []),
        ("[profile.paper]\nseeds = 1", []),
        ("[ewc.rotated]\nstrength = 3.0\nalgorithm = fast", []),
        ("[ewc.rotated]\nstrength = 4", ["somlp"]),
        ("[profile.smoke]\nsoc_seeds = 1", ["soc"]),
    ],
)
def test_the_report_speaks_of_changed_settings_only_where_a_run_changes(file, content, changed):
    file.write_text(content)
    reproduction = Reproduction("smoke", file.parent, settings=file)
    for name in "somlp", "soc":
        opening = " ".join(reproduction.report(name, "A title", "").parts)
        assert ("changed settings" in opening) == (name in changed)


@pytest.mark.parametrize(
    ("kind", "section"),
    [(SOC, "soc"), (SOMLP, "somlp_m.permuted"), (EWC, "ewc.permuted"), (GEM, "gem.permuted")],
)
def test_the_defaults_are_the_papers(kind, section):
    assert kind(**read_settings("paper").methods[section]).get_params() == kind().get_params()


def test_a_changed_setting_renames_its_runs_and_no_others(file):
    file.write_text("[ewc.rotated]\nstrength = 4")
    before, after = (Reproduction("smoke", settings=each).runs(["somlp"]) for each in (None, file))
    for old, new in zip(before, after, strict=True):
        assert (old.name != new.name) == old.name.startswith("ewc-rotated")


@pytest.mark.parametrize(
    "overrides",
    [
        {"ewc.rotated": {"strength": 1e-3}, "soc": {"shape": [4, 5], "clip_genes": False}},
        {"ewc.rotated.strength": 1e-3, "soc": {"shape": np.array([4, 5]), "clip_genes": np.False_}},
        {"ewc": {"rotated": {"strength": "1e-3"}}, "SOC.shape": "4, 5", "soc.clip_genes": "false"},
    ],
)
def test_overrides_mean_what_a_file_does_and_the_report_names_each(file, overrides):
    file.write_text("[ewc.rotated]\nstrength = 0.001\n[soc]\nshape = 4, 5\nclip_genes = false")
    assert read_settings("smoke", overrides=overrides) == read_settings("smoke", file)
    file.write_text("[soc]\nshape = 2, 2\nn_best = 3")
    assert Reproduction("smoke", settings=file, overrides=overrides).changes() == [
        "`ewc.rotated.strength` from 3 to 0.001",
        "`soc.shape` from (10, 10) to (4, 5)",
        "`soc.n_best` from 5 to 3",
        "`soc.clip_genes` from its default to False",
    ]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"soc": {"discont": 0.5}}, "Did you mean 'discount'"),
        ({"sco": {"discount": 0.5}}, r"no section \[sco\]"),
        ({"soc": {"discount": 2}}, "at most 1"),
        ({"discount": 0.5}, "needs its section"),
        ("{soc: {discount: 0.5}}", "must map sections to settings"),
    ],
)
def test_a_mistake_in_the_overrides_is_named(overrides, message):
    with pytest.raises(ValueError, match=f"overrides.*{message}"):
        read_settings(overrides=overrides)


def test_the_quick_profile_gives_the_mlp_and_somlp_m_the_papers_width_and_steps():
    def sizes(profile):
        return {
            (run.labels["method"], run.problem.stream): (run.settings, run.problem.samples_per_task)
            for run in EXPERIMENTS["somlp"](read_settings(profile))
            if run.labels["part"] == "table1"
        }

    quick, paper = sizes("quick"), sizes("paper")
    assert {cell[0] for cell in paper if quick[cell] == paper[cell]} == {"MLP", "SOMLP_m"}


def test_the_old_lengths_of_gem_with_1280_slots_mean_what_they_did(file):
    file.write_text("[profile.quick]\ngem_middle_permuted_samples_per_task = 500\n")
    runs = reported(read_settings("quick", file), ["GEM-1280"], "memory")
    lengths = {run.problem.stream: run.problem.samples_per_task for run in runs}
    assert lengths == {"permuted": 500, "rotated": 300}


@pytest.mark.parametrize(("text", "expected"), [("500", [500, 500]), ("500, 200", [500, 200])])
def test_gem_with_5120_slots_has_one_length_or_one_for_each_stream(file, text, expected):
    file.write_text(f"[profile.quick]\ngem_high_samples_per_task = {text}\n")
    runs = reported(read_settings("quick", file), ["GEM-High Mem"], "table1")
    lengths = {run.problem.stream: run.problem.samples_per_task for run in runs}
    assert [lengths["permuted"], lengths["rotated"]] == expected


def test_a_list_that_may_be_one_number_opens_with_a_warning(file, caplog):
    file.write_text("[profile.quick]\ngem_trend_samples_per_task = 300,600\n")
    assert read_settings("quick", file).profile.gem_trend_samples_per_task == (300, 600)
    assert "300,600 is ambiguous" in caplog.text


def test_settings_are_chosen_on_other_seeds_and_data():
    for run in Reproduction("paper").runs(["somlp", "somlp_readings"]):
        assert (run.seed >= 100) == (run.problem.split == "validation")
