"""Imports point one way, the chapters stay plain, and the manual's links lead somewhere."""

import ast
import json
import pkgutil
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
NOTEBOOKS = sorted(path for path in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_" not in str(path))
BELOW = {
    "base": set(),
    "som": {"base"},
    "continual": {"base", "som"},
    "soc": {"base", "som"},
    "lab": {"base", "som", "continual", "soc"},
}
METHODS = [
    "som/02_rule",
    "continual/03_somlp",
    "continual/04_growing",
    "continual/05_ewc",
    "continual/06_gem",
    "soc/04_soc",
]


def imports(path):
    """The full name of all that a module imports, inside its functions too."""
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{parent}.{each.name}" for each in node.names)


def cells(path, kind):
    content = json.loads(path.read_bytes())["cells"]
    return [cell for cell in content if cell["cell_type"] == kind]


@pytest.mark.parametrize("part", BELOW)
def test_imports_point_one_way(part):
    paths = [*(ROOT / "somlearn" / part).rglob("*.py"), *(ROOT / "somlearn" / part).rglob("*.pyi")]
    used = {(path, name) for path in paths for name in imports(path) if name[:9] == "somlearn."}
    allowed = BELOW[part] | {part}
    assert used and [each for each in used if each[1].split(".")[1] not in allowed] == []


def test_one_module_makes_kernels():
    compilers = r"numba\.(n?jit|extending\.register_jitable)"
    paths = (ROOT / "somlearn").rglob("*.py")
    makers = [path for path in paths if any(re.match(compilers, name) for name in imports(path))]
    assert makers == [ROOT / "somlearn/base/kernels.py"]


@pytest.mark.parametrize("chapter", METHODS)
def test_a_methods_chapter_exports_plain_code_and_shows_its_pictures(chapter):
    module = ROOT / "somlearn" / (re.sub(r"\d\d_", "", chapter) + ".py")
    machinery = r"numba|\.(kernels|checks|inputs|engine|fast|learners)\."
    assert [name for name in imports(module) if re.search(machinery, name)] == []
    assert "image/png" in str(cells(ROOT / "nbs" / f"{chapter}.ipynb", "code"))


def test_the_index_lists_every_chapter():
    index = (ROOT / "nbs/index.ipynb").read_text(encoding="utf-8")
    chapters = [path.relative_to(ROOT / "nbs") for path in NOTEBOOKS if path.name[0].isdigit()]
    assert chapters and [path for path in chapters if f"({path.as_posix()})" not in index] == []


def test_the_notebooks_links_lead_to_files():
    links = [
        path.parent / link
        for path in NOTEBOOKS
        for cell in cells(path, "markdown")
        for link in re.findall(r"\]\((?!https?:)([\w./]+\.\w+)[#)]", "".join(cell["source"]))
    ]
    assert links and [link for link in links if not link.exists()] == []


@pytest.mark.parametrize("path", ["Makefile", "somlearn/continual/mnist_sample.md"])
def test_a_command_that_no_test_runs_imports_names_that_exist(path):
    imports = re.findall(r"from (somlearn[\w.]*) import ([\w, ]+);", (ROOT / path).read_text())
    names = [f"{module}:{name}" for module, names in imports for name in names.split(", ")]
    assert names and all(pkgutil.resolve_name(name) for name in names)
