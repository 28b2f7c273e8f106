"""From a file back to a network. The kernels check no bounds, so all that they will index with is checked here."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fem2relu.errors import InputError, LimitError, MeshError
from fem2relu.fem.validation import MAX_DIM
from fem2relu.geometry.cell_blocks import numbered_blocks
from fem2relu.geometry.elements import SHAPES
from fem2relu.geometry.mapped_cells import MAX_SPACE_DIM, MappedCells
from fem2relu.geometry.polytopes import Polytopes
from fem2relu.geometry.reference_cells import dimension
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.io.network_file.archive import Archive, Shape
from fem2relu.io.network_file.header import Entries, decode_info, typed_entry
from fem2relu.network.activations import parse_activation
from fem2relu.network.basis import NodalBasis
from fem2relu.network.chart import Margin
from fem2relu.network.dense_claims import false_claim
from fem2relu.network.index import AnyChart, Chart, Index
from fem2relu.network.layers import MAX_COUNT, PackedLayers
from fem2relu.network.network import Network
from fem2relu.network.tent_chart import TentChart
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.ragged import Ragged


def decode(archive: Archive) -> Network:
    """The network in an open file. Any inconsistency raises a `FileError` that names the tensor or the entry."""
    num_inputs = typed_entry(archive, archive.header, "inputs", int)
    activations = _read_activations(archive)
    hidden = _read_layers(archive, 0, num_inputs, activations[:-1])
    last = _read_layers(archive, len(activations) - 1, hidden.widths[-1], activations[-1:])
    archive.require(num_inputs > 0 and last.num_neurons > 0, "the network has no input or no output")
    archive.require(num_inputs + hidden.num_neurons + last.num_neurons < MAX_COUNT, "the network has too many neurons")

    index = _read_index(archive, hidden)
    info = decode_info(archive, last.num_neurons)
    basis = _read_basis(archive, last.inputs, index)
    claim = false_claim(info, (hidden, last), index)
    archive.require(claim is None, str(claim))
    return Network.assemble(hidden, last, index, info, basis)


def _read_activations(archive: Archive) -> tuple[str, ...]:
    """The name of each layer's activation. The last is "identity"."""
    activations = typed_entry(archive, archive.header, "activations", tuple[str, ...])
    archive.require(activations[-1:] == ("identity",), "its last layer is missing")
    for name in set(activations):
        try:
            parse_activation(name)
        except InputError:
            archive.refuse(f"there is no activation {name!r}")
    return activations


def _read_layers(archive: Archive, first_layer: int, num_inputs: int, activations: tuple[str, ...]) -> PackedLayers:
    """One layer for each activation, from number `first_layer` on. The weights are read straight into their place."""
    names = [f"layers.{first_layer + n}" for n in range(len(activations))]
    widths = [_vector_length(archive, f"{name}.bias") for name in names]
    entry_counts = [_vector_length(archive, f"{name}.data") for name in names]
    layers = PackedLayers.allocate(num_inputs, widths, activations, sum(entry_counts))
    packed = layers.rows

    first_row = 0
    first_entry = 0
    num_columns = num_inputs
    for name, width, entry_count in zip(names, widths, entry_counts, strict=True):
        indices = packed.indices[first_entry : first_entry + entry_count]
        data = packed.data[first_entry : first_entry + entry_count]
        bias = packed.bias[first_row : first_row + width]

        indptr = archive.read(f"{name}.indptr", np.int32, (width + 1,))
        archive.read_into(f"{name}.indices", indices)
        _check_lists(archive, name, Ragged(indptr, indices), num_columns, rising=True)
        np.add(indptr, first_entry, out=packed.indptr[first_row : first_row + width + 1])

        archive.read_into(f"{name}.data", data)
        archive.read_into(f"{name}.bias", bias)
        _check_finite(archive, name, data)
        _check_finite(archive, name, bias)
        archive.require((data != 0).all(), f"{name}.data holds a zero")

        first_row += width
        first_entry += entry_count
        num_columns = width
    return layers


def _read_index(archive: Archive, hidden: PackedLayers) -> Index | None:
    """The index of these hidden layers, if the file has one."""
    entries = typed_entry(archive, archive.header, "index", Mapping | None)
    if entries is None:
        return None
    blocks = _read_lists(archive, "index.blocks", np.int64, hidden.num_neurons, rising=True)
    always = archive.read("index.always", np.int32)
    _check_range(archive, "index.always", always, blocks.length)
    charts = []
    for number, chart_entries in enumerate(typed_entry(archive, entries, "charts", tuple[Mapping, ...])):
        charts.append(_read_chart(archive, f"index.charts.{number}", chart_entries, hidden.inputs, blocks.length))
    return Index(blocks, tuple(charts), always)


def _read_chart(archive: Archive, name: str, entries: Entries, num_inputs: int, num_blocks: int) -> AnyChart:
    """One chart of either kind."""
    embedded = typed_entry(archive, entries, "embedded", bool)
    points = _read_finite(archive, f"{name}.points", (None, None if embedded else num_inputs))
    dim = points.shape[1]
    regions = _read_lists(archive, f"{name}.regions", np.int64, num_blocks, rising=False)
    tents = _read_tents(archive, f"{name}.tents", dim) if typed_entry(archive, entries, "tents", bool | None) else None
    embedding = None
    if embedded:
        matrix = _read_finite(archive, f"{name}.matrix", (dim, num_inputs))
        embedding = matrix, _read_finite(archive, f"{name}.offset", (dim,))

    if (mapped := typed_entry(archive, entries, "mapped", Mapping | None)) is not None:
        if tents is None or regions.length != len(tents):
            archive.refuse(f"{name} needs one region a tent")
        has_margin = typed_entry(archive, mapped, "margin", bool)
        return TentChart(_read_mapped_cells(archive, name, mapped, points), tents, regions, has_margin, embedding)

    mesh = _read_mesh(archive, name, points)
    margin = _read_margin(archive, f"{name}.margin", entries, dim)
    collars = _read_boxes(archive, f"{name}.collars", None, dim)
    # The file has the user's numbering of nodes and cells, and the chart that of the sorted mesh.
    order = [mesh.cell_order] if margin is None else [mesh.cell_order, len(mesh.cells) + margin.mesh.cell_order]
    num_cells = sum(map(len, order))
    num_regions = num_cells + len(collars) + len(tents or ())
    archive.require(regions.length == num_regions, f"{name} needs one region a cell and a collar")
    regions = regions.take(np.concatenate([*order, np.arange(num_cells, num_regions)]))
    return Chart(mesh, collars, regions, _read_clearances(archive, name, mesh), embedding, margin, tents)


def _read_tents(archive: Archive, name: str, dim: int) -> Polytopes:
    anchors = _read_finite(archive, f"{name}.anchors", (None, dim))
    archive.require(len(anchors) > 0, f"{name} is empty")
    hulls = _read_finite(archive, f"{name}.hulls", (len(anchors), 2 * dim, dim + 1))
    return Polytopes(anchors, hulls, _read_boxes(archive, f"{name}.boxes", len(anchors), dim))


def _read_boxes(archive: Archive, name: str, count: int | None, dim: int) -> Floats:
    boxes = archive.read(name, np.float64, (count, 2 * dim))
    archive.require((boxes[:, :dim] <= boxes[:, dim:]).all(), f"a row of {name} is no box")
    return boxes


def _read_mapped_cells(archive: Archive, name: str, entries: Entries, points: Floats) -> MappedCells:
    """The cells of a network of tents, checked as far as point location needs."""
    tables = []
    for number, shape in enumerate(typed_entry(archive, entries, "shapes", tuple[str, ...])):
        nodes = archive.read(f"{name}.cells.{number}", np.int32, (None, None))
        _check_range(archive, f"{name}.cells.{number}", nodes, len(points))
        archive.require(shape in SHAPES and len(nodes) > 0 and nodes.shape[1] > 1, f"{name} has an unknown cell")
        tables.append((shape, nodes))
    dims = {dimension(shape) for shape, _ in tables}
    archive.require(len(dims) == 1 and max(dims) <= points.shape[1] <= MAX_SPACE_DIM, f"{name} holds no mesh")
    try:
        return MappedCells(points, numbered_blocks(tables), _read_precision(archive, name, entries))
    except (MeshError, LimitError):
        archive.refuse(f"{name} has an unknown cell")


def _read_precision(archive: Archive, name: str, entries: Entries) -> float:
    precision: float = typed_entry(archive, entries, "precision", float)
    archive.require(0 <= precision < 1, f"the precision of {name} is not between 0 and 1")
    return precision


def _read_margin(archive: Archive, name: str, chart_entries: Entries, dim: int) -> Margin | None:
    """The margin of a chart, if it has one."""
    entries = typed_entry(archive, chart_entries, "margin", Mapping | None)
    if entries is None:
        return None
    mesh = _read_mesh(archive, name, _read_finite(archive, f"{name}.points", (None, dim)))
    return Margin(mesh, _read_clearances(archive, name, mesh), _read_precision(archive, name, entries))


def _read_clearances(archive: Archive, name: str, mesh: SortedMesh) -> Floats:
    return _read_finite(archive, f"{name}.margins", (len(mesh.points),))[mesh.node_order]


def _read_mesh(archive: Archive, name: str, points: Floats) -> SortedMesh:
    """The mesh of a chart, checked as far as point location needs."""
    dim = points.shape[1]
    cells = archive.read(f"{name}.cells", np.int32, (None, dim + 1))
    archive.require(len(cells) > 0 and 1 <= dim <= MAX_DIM, f"{name} holds no mesh")
    _check_range(archive, f"{name}.cells", cells, len(points))

    mesh = SortedMesh(points, cells)
    fault = f"the mesh of {name} has an unused point, or a flat or folded cell"
    # Sorting drops unused points, and the barycentric coordinates of a flat cell are not finite.
    archive.require(len(mesh.points) == len(points), fault)
    archive.require(np.isfinite(mesh.maps).all(), fault)
    _, folded_pair = mesh.adjacency
    archive.require(folded_pair[0] < 0, fault)
    return mesh


def _read_basis(archive: Archive, num_columns: int, index: Index | None) -> NodalBasis | None:
    """The nodal basis, if the file has one. `num_columns` is the width of the last hidden layer."""
    if not typed_entry(archive, archive.header, "basis", bool):
        return None
    chart = index.charts[0] if index is not None and len(index.charts) == 1 else None
    if not isinstance(chart, Chart):
        archive.refuse("its basis belongs to no single mesh")
    nodes = len(chart.mesh.points)
    matrix = _read_matrix(archive, "basis", num_columns)
    rounding = _read_finite(archive, "basis.rounding", (matrix.shape[0],))
    extrapolation = chart.margin and _read_matrix(archive, "basis.extrapolation", nodes)
    margin_nodes = 0 if extrapolation is None else extrapolation.shape[0]
    archive.require(matrix.shape[0] == nodes + margin_nodes, "its basis needs one hat for each node")
    outside = typed_entry(archive, archive.header, "outside", int | None)
    archive.require(outside is None or 0 <= outside < num_columns, "its outside neuron is out of range")
    return NodalBasis(matrix, rounding, extrapolation, outside)


def _read_matrix(archive: Archive, name: str, num_columns: int) -> sparse.csr_array:
    rows = _read_lists(archive, name, np.int32, num_columns, rising=False)
    data = _read_finite(archive, f"{name}.data", rows.items.shape)
    return sparse.csr_array((data, rows.items, rows.starts), shape=(rows.length, num_columns))


def _vector_length(archive: Archive, name: str) -> int:
    """The length of a float64 vector, which is not read."""
    return archive.shape(name, np.float64, (None,))[0]


def _read_finite(archive: Archive, name: str, shape: Shape) -> Floats:
    array = archive.read(name, np.float64, shape)
    _check_finite(archive, name, array)
    return array


def _read_lists(archive: Archive, name: str, indptr_type: DTypeLike, count: int, *, rising: bool) -> Ragged:
    """The lists in the tensors `name`.indptr and `name`.indices, checked by `_check_lists`."""
    starts = archive.read(f"{name}.indptr", indptr_type)
    items = archive.read(f"{name}.indices", np.int32)
    lists = Ragged(starts, items)
    _check_lists(archive, name, lists, count, rising=rising)
    return lists


def _check_lists(archive: Archive, name: str, lists: Ragged, count: int, *, rising: bool) -> None:
    """Require that the lists share out their items, that these lie in range(count), and if asked that each rises."""
    starts, items = lists
    fault = f"{name}.indptr does not rise from 0 to the length of {name}.indices"
    archive.require(len(starts) > 0 and starts[0] == 0 and starts[-1] == len(items), fault)
    archive.require((starts[:-1] <= starts[1:]).all(), fault)
    _check_range(archive, f"{name}.indices", items, count)
    if rising:
        # Item k is in order if it is above item k − 1, or if it starts a list.
        in_order = np.ones(len(items) + 1, bool)
        np.less(items[:-1], items[1:], out=in_order[1:-1])
        in_order[starts] = True
        archive.require(in_order.all(), f"{name}.indices does not rise along each row")


def _check_range(archive: Archive, name: str, items: Ints, count: int) -> None:
    """Require that all items lie in range(count)."""
    if items.size:
        archive.require(items.min() >= 0 and items.max() < count, f"a number in {name} is out of range")


def _check_finite(archive: Archive, name: str, numbers: Floats) -> None:
    archive.require(np.isfinite(numbers).all(), f"a number in {name} is not finite")
