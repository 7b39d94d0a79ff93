"""Every public class shows an example in its docstring, which runs, and is in the reference."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import somlearn

PUBLIC = {
    name: getattr(package, name)
    for package in (somlearn.som, somlearn.continual, somlearn.soc)
    for name in package.__all__
}


@pytest.mark.parametrize("name", [name for name in PUBLIC if inspect.isclass(PUBLIC[name])])
def test_a_class_has_an_example_that_runs(name):
    text = inspect.getdoc(PUBLIC[name])
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_the_reference_page_shows_todays_signatures():
    page = (Path(__file__).parents[1] / "nbs/api.ipynb").read_text(encoding="utf-8")
    for name, thing in PUBLIC.items():
        call = re.search(rf'"{name}\((.*)\)\\n"', page)
        shown = re.findall(r"(?:^|, )(?:\*\*)?([A-Za-z]\w*)(?==|, |$)", call[1] if call else "")
        assert shown == list(inspect.signature(thing).parameters), f"{name}: run nbs/api.ipynb"
