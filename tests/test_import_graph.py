"""Imports run one way between layers, and no modules form a cycle."""

import ast
import graphlib
import importlib.util

import pytest
from helpers import ROOT

# A package may import those of its own layer and of later ones.
LAYERS = (
    ("__main__",),
    ("cli",),
    ("apis",),
    ("plugin",),
    ("engine", "report"),
    ("evaluation", "inspection"),
    ("deploy",),
    ("models", "datasets", "checkpoints", "data_tools"),
    ("slicing", "visualization"),
    ("structures",),
    ("utils", "compat"),
)


def find_imports(source, package, modules):
    """Return the `modules` that `source` imports at any depth, by a statement or by a call."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                names.add(f"{parent}.{alias.name}" if f"{parent}.{alias.name}" in modules else parent)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            names.update(argument.value for argument in node.args if isinstance(argument, ast.Constant))
    return names & set(modules)


@pytest.fixture(scope="module")
def import_graph():
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "mmtline").rglob("*.py")
    }
    del paths["mmtline"]  # every module's parent, and the lazy facade of `apis`
    return {
        name: find_imports(path.read_text(encoding="utf-8"), ".".join(path.parent.relative_to(ROOT).parts), paths)
        - {name}
        for name, path in paths.items()
    }


@pytest.mark.parametrize(
    "source",
    [
        "import mmtline.cli",
        "import os, mmtline.cli as commands",
        "from mmtline import cli",
        "from mmtline.cli import main",
        "from .. import cli",
        "from ..cli import main",
        "def run():\n    from mmtline import cli",
        "if TYPE_CHECKING:\n    import mmtline.cli",
        "importlib.import_module('mmtline.cli')",
    ],
)
def test_find_imports_sees_every_form(source):
    assert find_imports(source, "mmtline.utils", ["mmtline.cli", "mmtline.apis"]) == {"mmtline.cli"}


def test_no_module_imports_from_a_higher_layer(import_graph):
    depths = {package: depth for depth, layer in enumerate(LAYERS) for package in layer}
    violations = [
        f"{importer} imports {imported}"
        for importer, imports in import_graph.items()
        for imported in imports
        if depths[imported.split(".")[1]] < depths[importer.split(".")[1]]
    ]
    assert violations == []


def test_modules_form_no_cycle(import_graph):
    assert len(list(graphlib.TopologicalSorter(import_graph).static_order())) > 100
