"""The rules of the source's layout that import-linter does not check."""

import ast
import graphlib
import re

import pytest

from qfraud.model_api.registry import model_names
from tests.support.manual import ROOT

FOLDERS = ("shared", "server", "client", "lab", "cli")
SOURCE = {
    path.relative_to(ROOT / folder): path.read_text()
    for folder in FOLDERS
    for path in (ROOT / folder).rglob("*")
    if path.suffix in (".py", ".js", ".html")
}


def imported(text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from ((alias.name,) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((f"{node.module}.{alias.name}", node.module) for alias in node.names)


@pytest.mark.parametrize("model", model_names())
def test_only_a_models_folders_and_the_public_face_name_it(model):
    naming = {path for path, text in SOURCE.items() if re.search(model, text, re.IGNORECASE)}
    assert {str(path) for path in naming if model not in path.parts} <= {"qfraud/__init__.py"}
    assert naming


def test_no_module_lies_at_the_top_of_qfraud():
    assert [path.name for path in SOURCE if str(path.parent) == "qfraud"] == ["__init__.py"]


def test_no_modules_import_each_other():
    modules = {
        ".".join(path.with_suffix("").parts).removesuffix(".__init__"): text
        for path, text in SOURCE.items()
        if path.suffix == ".py"
    }
    graph = {
        name: {next((m for m in names if m in modules), None) for names in imported(text)} - {name}
        for name, text in modules.items()
    }
    order = list(graphlib.TopologicalSorter(graph).static_order())  # a cycle raises an error
    assert order.index("qfraud.core.errors") < order.index("qfraud_cli.main")


def test_no_test_imports_another():
    for path in (ROOT / "tests").rglob("*.py"):
        names = [names[0] for names in imported(path.read_text())]
        assert not [name for name in names if re.match(r"tests\..*\btest_", name)], path
