"""The examples in the docstrings of the public names give what they show.

An example sees `pinntk` and the names of the module that defines it.
"""

import doctest

import pytest

import pinntk


def examples(name):
    """The doctests of a public name, and of its methods if it is a class."""
    found = doctest.DocTestFinder().find(getattr(pinntk, name), name, extraglobs={"pinntk": pinntk})
    return [test for test in found if test.examples]


@pytest.mark.parametrize("name", pinntk.__all__)
def test_the_examples_give_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    report = []
    for test in examples(name):
        runner.run(test, out=report.append)
    assert not runner.failures, "".join(report)
