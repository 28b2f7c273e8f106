"""From a file back to a network. The kernels check no bounds, so all that they will index with is checked here."""

from collections.abc import Mapping
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fem2relu.errors import InputError
from fem2relu.fem.validation import MAX_DIM
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.io.network_file.archive import Archive, Shape
from fem2relu.network.activations import parse_activation
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.index import Chart, Index
from fem2relu.network.info import Info, NodalBasis
from fem2relu.network.layers import MAX_COUNT, PackedLayers
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.ragged import Ragged


def decode(file: Archive) -> Network:
    inputs = _entry(file, file.header, "inputs", int)
    activations = _entry(file, file.header, "activations", tuple[str, ...])
    file.require(activations[-1:] == ("identity",), "its last layer is missing")
    for name in set(activations):
        try:
            parse_activation(name)
        except InputError:
            file.require(False, f"there is no activation {name!r}")
    depth = len(activations) - 1
    hidden = _stack(file, inputs, range(depth), activations[:-1])
    last = _stack(file, hidden.widths[-1], range(depth, depth + 1), activations[-1:])
    file.require(inputs > 0 and last.num_neurons, "the network has no input or no output")
    file.require(inputs + hidden.num_neurons + last.num_neurons < MAX_COUNT, "the network has too many neurons")
    return Network.assemble(hidden, last, _index(file, hidden), _info(file, last), _basis(file, last))


def _stack(file: Archive, inputs: int, layers: range, activations: tuple[str, ...]) -> PackedLayers:
    widths = [file.shape(f"layers.{n}.bias", np.float64, (None,))[0] for n in layers]
    sizes = [file.shape(f"layers.{n}.data", np.float64, (None,))[0] for n in layers]
    stack = PackedLayers.allocate(inputs, widths, activations, sum(sizes))
    rows, row, entry = stack.rows, 0, 0
    for n, columns, width, size in zip(layers, [inputs, *widths], widths, sizes, strict=False):
        name = f"layers.{n}"
        indptr = file.read(f"{name}.indptr", np.int32, (width + 1,))
        indices = file.read_into(f"{name}.indices", rows.indices[entry : entry + size])
        _check_lists(file, name, Ragged(indptr, indices), columns, rising=True)
        data = file.read_into(f"{name}.data", rows.data[entry : entry + size])
        bias = file.read_into(f"{name}.bias", rows.bias[row : row + width])
        file.require(np.isfinite(data).all() and np.isfinite(bias).all(), f"a number in {name} is not finite")
        file.require((data != 0).all(), f"{name}.data holds a zero")
        np.add(indptr, entry, out=rows.indptr[row : row + width + 1])
        row, entry = row + width, entry + size
    return stack


def _index(file: Archive, hidden: PackedLayers) -> Index | None:
    entries = _entry(file, file.header, "index", Mapping | None)
    if entries is None:
        return None
    blocks = _lists(file, "index.blocks", np.int64, hidden.num_neurons, rising=True)
    always = file.read("index.always", np.int32)
    _check_range(file, "index.always", always, blocks.length)
    charts = [
        _chart(file, f"index.charts.{n}", chart, hidden.inputs, blocks.length)
        for n, chart in enumerate(_entry(file, entries, "charts", tuple[Mapping, ...]))
    ]
    return Index(blocks, tuple(charts), always)


def _chart(file: Archive, name: str, entries: Mapping[str, Any], inputs: int, blocks: int) -> Chart:
    embedded = _entry(file, entries, "embedded", bool)
    grid = _grid(file, name, None if embedded else inputs)
    clearances = _finite(file, f"{name}.margins", (len(grid.points),))[grid.node_order]
    collars = file.read(f"{name}.collars", np.float64, (None, 2 * grid.dim))
    file.require((collars[:, : grid.dim] <= collars[:, grid.dim :]).all(), f"a row of {name}.collars is no box")
    regions = _lists(file, f"{name}.regions", np.int64, blocks, rising=False)
    file.require(regions.length == len(grid.cells) + len(collars), f"{name} needs one region a cell and a collar")
    regions = regions.take(np.r_[grid.cell_order, len(grid.cells) : regions.length])
    if not embedded:
        return Chart(grid, collars, regions, clearances)
    embedding = _finite(file, f"{name}.matrix", (grid.dim, inputs)), _finite(file, f"{name}.offset", (grid.dim,))
    return Chart(grid, collars, regions, clearances, embedding)


def _grid(file: Archive, name: str, dim: int | None) -> SortedMesh:
    points = _finite(file, f"{name}.points", (None, dim))
    cells = file.read(f"{name}.cells", np.int32, (None, points.shape[1] + 1))
    file.require(len(cells) and 1 <= points.shape[1] <= MAX_DIM, f"{name} holds no mesh")
    _check_range(file, f"{name}.cells", cells, len(points))
    grid = SortedMesh(points, cells)
    sound = len(grid.points) == len(points) and np.isfinite(grid.maps).all() and grid.adjacency[1][0] < 0
    file.require(sound, f"the mesh of {name} has an unused point, or a flat or folded cell")
    return grid


def _basis(file: Archive, last: PackedLayers) -> NodalBasis | None:
    if not _entry(file, file.header, "basis", bool):
        return None
    rows = _lists(file, "basis", np.int32, last.inputs, rising=False)
    data = _finite(file, "basis.data", rows.items.shape)
    matrix = sparse.csr_array((data, rows.items, rows.starts), shape=(rows.length, last.inputs))
    return NodalBasis(matrix, _finite(file, "basis.rounding", (rows.length,)))


def _info(file: Archive, last: PackedLayers) -> Info:
    """Entries that this version does not know are passed over, so later ones may add some."""
    entries = _entry(file, file.header, "info", Mapping)
    kinds = {key: kind for key, kind in _field_types(Info).items() if key in entries and key != "error_budget"}
    given = {key: _entry(file, entries, key, kind) for key, kind in kinds.items()}
    info = Info(**given, error_budget=_error_budget(file, entries, last.num_neurons))
    file.require(info.names is None or len(info.names) == last.num_neurons, "it needs one name for each output")
    return info


def _error_budget(file: Archive, entries: Mapping[str, Any], outputs: int) -> ErrorBudget | None:
    """The budget of the header's `info`. Where that has only the sum, it becomes a single term."""
    entries = {"norm": "max", "guaranteed": True} | dict(entries)
    bound = _entry(file, entries, "error_bound", float | None)
    norm = _entry(file, entries, "norm", str)
    if "error_terms" in entries:
        terms = [
            ErrorTerm(**{key: _entry(file, term, key, kind) for key, kind in _field_types(ErrorTerm).items()})
            for term in _entry(file, entries, "error_terms", tuple[Mapping, ...])
        ]
        file.require(all(len(term.sizes) in (1, outputs) for term in terms), "an error term has too few or many sizes")
        return ErrorBudget(tuple(terms), norm)
    if bound is None:
        return None
    # The bound of a compiled network holds an estimate of rounding, whatever the file says.
    compiled = entries.get("degree") is not None
    proved = _entry(file, entries, "guaranteed", bool) and not compiled
    holds_on = "the mesh" if compiled else "the box"
    return ErrorBudget((ErrorTerm.of("all causes", bound, proved=proved, holds_on=holds_on),), norm)


@cache
def _field_types(record: type) -> dict[str, Any]:
    return get_type_hints(record)


def _entry(file: Archive, entries: Mapping[str, Any], key: str, kind: Any) -> Any:
    value = entries.get(key)
    file.require(_is_a(value, kind), f"the entry {key!r} of its header is missing or of the wrong type")
    return _tupled(value)


def _tupled(value: Any) -> Any:
    return tuple(map(_tupled, value)) if isinstance(value, list) else value


def _is_a(value: Any, kind: Any) -> bool:
    """Whether JSON data has the annotated type, with lists for tuples."""
    origin = get_origin(kind) or kind
    if origin is UnionType:
        return any(_is_a(value, option) for option in get_args(kind))
    if origin is tuple:
        kinds = get_args(kind)
        fits = isinstance(value, list) and (... in kinds or len(value) == len(kinds))
        return fits and all(_is_a(item, kinds[0]) for item in value)
    return isinstance(value, (int, float) if kind is float else origin)


def _finite(file: Archive, name: str, shape: Shape) -> Floats:
    array = file.read(name, np.float64, shape)
    file.require(np.isfinite(array).all(), f"a number in {name} is not finite")
    return array


def _lists(file: Archive, name: str, dtype: DTypeLike, count: int, *, rising: bool) -> Ragged:
    lists = Ragged(file.read(f"{name}.indptr", dtype), file.read(f"{name}.indices", np.int32))
    _check_lists(file, name, lists, count, rising=rising)
    return lists


def _check_lists(file: Archive, name: str, lists: Ragged, count: int, *, rising: bool) -> None:
    starts, items = lists
    whole = len(starts) and starts[0] == 0 and starts[-1] == len(items) and (starts[:-1] <= starts[1:]).all()
    file.require(whole, f"{name}.indptr does not rise from 0 to the length of {name}.indices")
    _check_range(file, f"{name}.indices", items, count)
    if rising:
        rises = np.ones(len(items) + 1, bool)
        np.less(items[:-1], items[1:], out=rises[1:-1])
        rises[starts] = True
        file.require(rises.all(), f"{name}.indices does not rise along each row")


def _check_range(file: Archive, name: str, items: Ints, count: int) -> None:
    file.require(not items.size or 0 <= items.min() <= items.max() < count, f"a number in {name} is out of range")
