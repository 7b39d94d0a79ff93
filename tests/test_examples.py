"""Every public class shows an example in its docstring, and the example runs."""

import doctest
import inspect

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
