"""`net.contains` in standard operators: each point is tested against every cell, which costs less than the network.

The tests are those of `Chart.contains`, or for tents the sides of a `DomainOutline`, and run in float64. ONNX cannot
reduce booleans, so until the end a truth value is an int32: the minimum of several is their "and", and the maximum
their "or".
"""

import numpy as np

from fem2relu.backends.onnx.graph import OnnxGraph, Operand, element_type
from fem2relu.backends.outline import CurvedSides, DomainOutline
from fem2relu.geometry.boxes import bounding_boxes
from fem2relu.geometry.mapped_cells import MappedCells
from fem2relu.geometry.sorted_mesh import ROUNDINGS_OFF, SortedMesh
from fem2relu.network.index import AnyChart
from fem2relu.network.network import Network
from fem2relu.network.tent_chart import TentChart
from fem2relu.support.arrays import EPS, Floats

# As in point location, a point counts as in a cell if it is off by this share of the coordinates, or of a λ_k.
_ROUNDING = 4 * EPS
# The most that the outline takes for a tent, by the dimension of its cell.
_BYTES_PER_TENT = {1: 600, 2: 1200, 3: 3600}


def add_inside(graph: OnnxGraph, x: str, input_dtype: str, net: Network, name: str) -> None:
    """Add the boolean output `name`, (batch,): whether the network contains each of the points x, (batch, d)."""
    body = OnnxGraph(f"{graph.prefix}/inside", np.float64)
    point = body.input(f"{body.prefix}/x", [net.num_inputs], input_dtype)
    point = body.apply("Cast", point, to=element_type(np.float64))
    tests = [_all(body, _at_most(body, body.apply("Abs", point), body.numbers(np.finfo(float).max)))]
    for chart in _charts(net):
        tests.append(_in_chart(body, point, chart, float(np.finfo(input_dtype).eps)))
    body.output(body.apply("Cast", body.apply("Min", *tests), to=element_type(bool)), [], bool)
    graph.for_each_point(x, np.zeros((1, net.num_inputs), input_dtype), body, name)
    graph.output(name, ["batch"], bool)


def inside_size(net: Network) -> int:
    """About how many bytes `add_inside` adds to a file."""
    return sum(
        len(chart.tents) * _BYTES_PER_TENT[chart.mesh.cell_dim]
        if isinstance(chart, TentChart)
        else chart.num_cells * chart.mesh.maps[0].nbytes
        for chart in _charts(net)
    )


def _charts(net: Network) -> tuple[AnyChart, ...]:
    return net.index.charts if net.index else ()


def _in_chart(body: OnnxGraph, point: str, chart: AnyChart, precision: float) -> str:
    """Whether the input (d,) lies in the chart's mesh, or in its margin and as near as `precision` allows."""
    if chart.embedding is not None:
        matrix, offset = chart.embedding
        point = body.apply("Add", body.apply("MatMul", body.numbers(matrix), point), body.numbers(offset))
    column = body.apply("Unsqueeze", point, np.array([1]))
    if isinstance(chart, TentChart):
        return _in_outline(body, column, chart.mesh, precision)
    in_mesh = _any(body, _in_cells(body, column, chart.mesh.maps))
    if chart.margin is None or (precision := max(precision, chart.margin.precision)) <= EPS:
        return in_mesh
    in_margin = _any(body, _in_cells(body, column, chart.margin.mesh.maps))
    return body.apply("Max", in_mesh, body.apply("Min", in_margin, _near_boundary(body, column, chart.mesh, precision)))


def _near_boundary(body: OnnxGraph, x: str, mesh: SortedMesh, precision: float) -> str:
    """Whether the point x, (m, 1), is within its `precision` of a boundary facet's box, and of that facet's cell."""
    slack = _slack(body, x, mesh, precision)
    box_low, box_high = np.vsplit(bounding_boxes(mesh.points, mesh.boundary.nodes).T, 2)
    above_low = _at_most(body, box_low, body.apply("Add", x, slack))
    below_high = _at_most(body, body.apply("Sub", x, slack), box_high)
    near_box = _all(body, body.apply("Min", above_low, below_high))
    return _any(body, body.apply("Min", near_box, _in_cells(body, x, mesh.maps[mesh.boundary.cells], slack)))


def _slack(body: OnnxGraph, x: str, mesh: SortedMesh | MappedCells, precision: float) -> str:
    """(m, 1): how far along each axis the point x, (m, 1), may be off the mesh."""
    low, high = mesh.bounds
    size = body.apply("Max", body.apply("Abs", x), (high - low)[:, None])
    return body.apply("Mul", size, body.numbers(ROUNDINGS_OFF * precision))


def _in_outline(body: OnnxGraph, x: str, mesh: MappedCells, precision: float) -> str:
    """Whether the point x, (m, 1), lies in a piece of the cells, or is as near as `precision` allows."""
    anchors, hulls, curved, _ = DomainOutline.of(mesh)
    slack = _slack(body, x, mesh, max(precision, mesh.precision, _ROUNDING))
    # Without a limit, the distance that the largest floats may be off would overflow.
    reach = body.apply("Min", body.apply("ReduceL2", slack), body.numbers(mesh.sizes.max()))
    offsets = body.apply("Sub", x, anchors.T)
    rises = _dot(body, hulls[:, :, :-1].transpose(1, 2, 0), offsets, axis=1)
    in_hulls = _all(body, _at_most(body, body.apply("Add", rises, hulls[:, :, -1].T), reach))
    if curved is None:
        return _any(body, in_hulls)

    # Only the pieces whose hulls hold the point go on, and piece 0, so that no tensor is empty.
    chosen = body.apply(
        "Concat", np.array([0]), body.apply("Squeeze", body.apply("NonZero", in_hulls), np.array([0])), axis=0
    )
    heights = _heights(body, curved, chosen, body.apply("Transpose", body.apply("Gather", offsets, chosen, axis=1)))
    below_sides = _all(body, body.apply("Transpose", _at_most(body, heights, reach)))
    return _any(body, body.apply("Min", body.apply("Gather", in_hulls, chosen), below_sides))


def _heights(body: OnnxGraph, curved: CurvedSides, pieces: str, offsets: str) -> str:
    """(c, sides): the curved sides of the pieces, (c,), at a point with the `offsets`, (c, d), from their anchors."""
    sides = body.apply("Gather", curved.of_pieces, pieces)
    slopes, constants, factors, exponents = (
        body.apply("Gather", table, sides)
        for table in (curved.planes[:, :-1], curved.planes[:, -1], curved.factors, curved.exponents)
    )
    offsets = body.apply("Unsqueeze", offsets, np.array([1]))
    z = _dot(body, body.apply("Gather", curved.frames, pieces), offsets, axis=2)
    exponents = body.apply("Cast", exponents, to=element_type(np.float64))
    powers = body.apply("Pow", body.apply("Unsqueeze", z, np.array([1, 2])), exponents)
    higher = _dot(body, factors, body.apply("ReduceProd", powers, axes=[3], keepdims=0), axis=2)
    return body.apply("Add", body.apply("Add", _dot(body, slopes, offsets, axis=2), constants), higher)


def _dot(body: OnnxGraph, left: Operand, right: Operand, axis: int) -> str:
    """The sum of the products along an axis."""
    return body.apply("ReduceSum", body.apply("Mul", left, right), np.array([axis]), keepdims=0)


def _in_cells(body: OnnxGraph, x: str, maps: Floats, slack: str | None = None) -> str:
    """(cells,): whether the point x, (m, 1), lies in the cell of each map, up to `slack`, (m, 1), or to rounding."""
    dim = maps.shape[2]
    # The cells come last, so that each operator works on long runs of memory.
    gradients = body.constant(maps[:, :-1].transpose(1, 2, 0))
    origins = body.constant(maps[:, -1].T)
    if slack is None:
        sizes = body.apply("Add", body.apply("Abs", x), body.apply("Abs", origins))
        slack = body.apply("Mul", sizes, body.numbers(_ROUNDING))
    terms = body.apply("Mul", gradients, body.apply("Sub", x, origins))
    allowances = body.apply("Mul", body.apply("Abs", gradients), slack)
    rises = body.apply("ReduceSum", body.apply("Add", terms, allowances), np.array([1]), keepdims=0)
    # λ_k is its rise from the origin, which is corner 0, plus its value there.
    at_origin = np.eye(dim + 1, 1)
    return _all(body, _at_most(body, -at_origin - _ROUNDING, rises))


def _at_most(body: OnnxGraph, left: Operand, right: Operand) -> str:
    """Whether left ≤ right, entry by entry. That is false for NaN."""
    return body.apply("Cast", body.apply("LessOrEqual", left, right), to=element_type(np.int32))


def _all(body: OnnxGraph, truths: str) -> str:
    """Whether all are true, along the first axis."""
    return body.apply("ReduceMin", truths, axes=[0], keepdims=0)


def _any(body: OnnxGraph, truths: str) -> str:
    """Whether any is true, along the first axis."""
    return body.apply("ReduceMax", truths, axes=[0], keepdims=0)
