"""The command line: bad input, Ctrl-C, the committed tables, and installs outside the checkout."""

import csv
import os
import re
import shutil
import signal
import site
import subprocess
import sys
import venv
from pathlib import Path

import pandas as pd
import pytest
from nbformat import v4
from test_runs import started, wait_for

from somlearn.continual.data.digits import write_sample
from somlearn.lab.cli import main
from somlearn.lab.notebooks import output_texts, run_notebooks
from somlearn.lab.reproduction import EXPERIMENTS

ROOT = Path(__file__).parents[2]
MAIN = "import sys; from somlearn.lab.cli import main; sys.exit(main())"


def test_importing_loads_nothing_heavy_and_registers_the_mazes():
    check = (
        "import sys, gymnasium, somlearn; gymnasium.spec('somlearn/OneWall-v0');"
        "print({'torch', 'numba', 'matplotlib.pyplot'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("somlpp", "Did you mean 'somlp'"),
        ("--profile smok", "Did you mean 'smoke'"),
        ("--jobs 0", "jobs must be"),
        ("--format pfd", "Did you mean 'pdf'"),
        ("--device gpu", "Unknown device"),
        ("--settings nowhere.ini", "no settings file"),
        ("--settings README.md", "no section headers"),
        ("--data nowhere", "Put these four files in nowhere"),
        ("--data other --profile paper --recompute", "made for MNIST"),
        ("--out README.md/results", "Cannot write to the output folder"),
        ("--out .", "not our report"),
    ],
)
def test_bad_input_is_one_line(arguments, message, digits, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("README.md").write_text("My own notes")
    write_sample(digits, Path("other"), 1, 1)
    assert main(["reproduce", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and Path("README.md").read_text() == "My own notes"


@pytest.mark.parametrize("sign", ["records/soc-*.json", "soc/fig01*.png"])
def test_ctrl_c_is_one_line_while_computing_and_while_drawing(tmp_path, sign):
    profile = "quick" if "records" in sign else "paper"
    arguments = ["reproduce", "soc", "--profile", profile, "--out", tmp_path, "--jobs", 2]
    with started("-c", MAIN, *arguments, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: list(tmp_path.glob(sign)))
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 130, errors
    assert "Traceback" not in errors and "somlearn: stopped" in errors


INTERRUPTED = """
import asyncio, sys, nbformat.v4 as v4
from pathlib import Path
from somlearn.lab.notebooks import run_notebooks
code = "import os, time; time.sleep(0.2); os.kill(os.getppid(), 2); os._exit(1)"
notebook = v4.new_notebook(cells=[v4.new_code_cell(code)])
notebook.metadata.language_info = {"name": "python"}
(path := Path(sys.argv[1]) / "ends.ipynb").write_text(v4.writes(notebook))
try:
    run_notebooks([path], path.with_name("out"), {}, progress=False)
except KeyboardInterrupt:
    # As in a slow shutdown, the abandoned cell gets the time to see that its kernel has ended.
    asyncio.get_event_loop().run_until_complete(asyncio.sleep(2))
    sys.exit(130)
"""


def test_a_kernel_that_ends_after_ctrl_c_leaves_no_traceback(tmp_path):
    with started("-c", INTERRUPTED, tmp_path, stderr=subprocess.PIPE, text=True) as process:
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 130 and "Traceback" not in errors, errors


def test_a_notebook_sees_no_variable_of_the_one_before(tmp_path):
    for name, code in ("first", "left = 1"), ("second", "left"):
        notebook = v4.new_notebook(cells=[v4.new_code_cell(code)])
        notebook.metadata.language_info = {"name": "python"}
        (tmp_path / f"{name}.ipynb").write_text(v4.writes(notebook))
    with pytest.raises(RuntimeError, match=r"second\.ipynb failed .* NameError"):
        run_notebooks(sorted(tmp_path.glob("*.ipynb")), tmp_path / "out", {}, progress=False)


def papermill(folder, *options):
    source = ROOT / "nbs/experiments/soc_readings.ipynb"
    command = [sys.executable, "-m", "papermill", source, "out.ipynb", "-p", "profile", "smoke"]
    return subprocess.run([*command, *options], cwd=folder, capture_output=True, text=True)


def test_an_unknown_parameter_fails_before_anything_is_computed(tmp_path):
    done = papermill(tmp_path, "-p", "discount", "0.1")
    assert done.returncode and "no parameter 'discount'" in done.stderr
    assert not (tmp_path / "results").exists()


def test_an_override_reaches_the_runs_and_is_named_in_the_report(tmp_path):
    done = papermill(tmp_path, "-p", "jobs", "1", "-y", "overrides: {soc: {discount: 0.8}}")
    assert done.returncode == 0, done.stderr
    records = [path.read_text() for path in tmp_path.glob("results/smoke/records/*.json")]
    assert records and all('"discount":0.8' in each for each in records)
    assert "`soc.discount` from 0.9 to 0.8" in (tmp_path / "results/smoke/README.md").read_text()


def test_the_paper_profile_ships_every_record(tmp_path, capsys):
    assert main(["list", "--out", str(tmp_path)]) == 0
    lines = capsys.readouterr().out.splitlines()[1:]
    assert [line.split()[0] for line in lines] == [*EXPERIMENTS]
    assert all(line.endswith("lacks 0") for line in lines)
    assert {path.stem for path in ROOT.glob("nbs/experiments/*.ipynb")} == {*EXPERIMENTS}
    assert sum(path.stat().st_size for path in ROOT.glob("figures/records/*.json")) < 10e6


def install(folder, source):
    """A new environment with somlearn from `source`, which borrows this one's dependencies.

    Returns the content of each file that was installed.
    """
    venv.create(folder)
    packages = next(folder.glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    pip = [folder / "bin/python", "-m", "pip", "install", "-q", "--no-index", "--no-deps"]
    options = ["--no-build-isolation", "--ignore-installed", "--no-compile"]
    subprocess.run([*pip, *options, source], check=True, cwd=folder)
    paths = [path for path in (packages / "somlearn").rglob("*") if path.is_file()]
    return {path.relative_to(packages): path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A git repository of the working tree as it is now."""
    copy = tmp_path_factory.mktemp("checkout")
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines():
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", copy]
    for command in ["init", "-q"], ["add", "."], ["commit", "-qm", "test", "--no-gpg-sign"]:
        subprocess.run([*git, *command], check=True)
    return copy


def figures(folder):
    return {path.relative_to(folder) for path in folder.glob("so*/*.png")}


@pytest.mark.long
def test_the_smoke_profile_writes_everything(tmp_path):
    out = tmp_path / "any folder {é}"
    arguments = ["reproduce", *EXPERIMENTS, "--profile", "smoke", "--out", out, "--jobs", "2"]
    done = subprocess.run([sys.executable, "-c", MAIN, *arguments], capture_output=True, text=True)
    assert done.returncode == 0 and "leaked" not in done.stderr, done.stderr[-2000:]
    shipped = pd.read_csv(ROOT / "figures/somlp/table1.csv").ours
    assert pd.read_csv(out / "somlp/table1.csv").paper_scale.str[:4].tolist() == [
        *map(str, shipped)
    ]
    assert re.search(rf"MLP +permuted .* {shipped[0]} .* 29.0\n", done.stdout)
    assert "One-Wall: " in done.stdout and done.stdout.endswith("README.md\n")
    assert figures(out) == figures(ROOT / "figures") and len(figures(out)) == 4 + 16
    with (out / "claims.csv").open(encoding="utf-8") as file:
        claims = list(csv.DictReader(file))
    assert len({claim["id"] for claim in claims}) == len(claims) >= 20
    assert {claim["verdict"] for claim in claims} == {"not tested"}
    assert all(claim["paper_scale"] for claim in claims)
    assert (out / "README.md").read_text(encoding="utf-8").count("Reduced") >= 2


@pytest.mark.long
def test_from_a_wheel_or_a_git_url_the_paper_profile_gives_the_committed_tables(checkout, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=checkout, check=True)
    # Both installs have the very same files, so one run speaks for both.
    installed = install(tmp_path / "wheel", next(tmp_path.glob("*.whl")))
    assert installed and installed == install(tmp_path / "git", f"git+{checkout.as_uri()}")
    out, committed = tmp_path / "paper", ROOT / "figures"
    command = [tmp_path / "git/bin/somlearn", "reproduce", *EXPERIMENTS, "--profile", "paper"]
    variables = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "SOMLEARN_DATA")}
    subprocess.run([*command, "--out", out], check=True, cwd=tmp_path, env=variables)
    for pattern in "*.md", "**/*.csv":
        expected = {
            path.relative_to(committed): path.read_bytes() for path in committed.glob(pattern)
        }
        assert (
            expected
            and {path.relative_to(out): path.read_bytes() for path in out.glob(pattern)} == expected
        )
    assert figures(out) == figures(committed)
    for path in ROOT.glob("nbs/experiments/*.ipynb"):
        fresh = output_texts(out / "notebooks" / path.name)
        assert fresh and output_texts(path) == fresh, f"{path.name} is stale. Run: make figures"
    for path in (out / "records").glob("*.json"):  # none was computed afresh
        assert path.read_bytes() == (committed / "records" / path.name).read_bytes()
