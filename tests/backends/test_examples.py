"""The examples in the docstrings run."""

import doctest

import pytest

from qfraud.backends import torch_layer
from qfraud.circuits import gates


@pytest.mark.parametrize("module", [gates, torch_layer])
def test_docstring_examples_give_what_they_show(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
