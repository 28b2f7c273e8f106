"""The shape of the source: one name for each class, no circles of imports, and a docstring on each kernel."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

PACKAGE = Path(__file__).parents[1] / "fem2relu"
SOURCES = sorted(PACKAGE.rglob("*.py"))


def nodes(kind):
    return [(path, node) for path in SOURCES for node in ast.walk(ast.parse(path.read_bytes())) if type(node) is kind]


def test_no_class_name_occurs_twice():
    counts = Counter(node.name.lstrip("_") for _, node in nodes(ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("fem2relu", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(SOURCES)


def test_every_kernel_has_a_docstring():
    decorators = {"kernel", "inlined", "merged", "outlined"}
    functions = nodes(ast.FunctionDef)
    kernels = [node for _, node in functions if decorators & {ast.unparse(name) for name in node.decorator_list}]
    assert kernels
    assert [node.name for node in kernels if not ast.get_docstring(node)] == []
