"""`net.contains` in standard operators: each point is tested against every cell, which costs less than the network.

The tests are those of `Chart.contains`, and run in float64 as there. ONNX cannot reduce booleans, so until the end a
truth value is an int32: the minimum of several is their "and", and the maximum their "or".
"""

import numpy as np

from fem2relu.backends.onnx.graph import OnnxGraph, Operand, element_type
from fem2relu.geometry.boxes import bounding_boxes
from fem2relu.geometry.sorted_mesh import ROUNDINGS_OFF, SortedMesh
from fem2relu.network.chart import Chart
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS, Floats

# As in point location, a point counts as in a cell if it is off by this share of the coordinates, or of a λ_k.
_ROUNDING = 4 * EPS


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
    return sum(chart.num_cells * chart.mesh.maps[0].nbytes for chart in _charts(net))


def _charts(net: Network) -> tuple[Chart, ...]:
    return net.index.charts if net.index else ()


def _in_chart(body: OnnxGraph, point: str, chart: Chart, precision: float) -> str:
    """Whether the input (d,) lies in the chart's mesh, or in its margin and as near as `precision` allows."""
    if chart.embedding is not None:
        matrix, offset = chart.embedding
        point = body.apply("Add", body.apply("MatMul", body.numbers(matrix), point), body.numbers(offset))
    column = body.apply("Unsqueeze", point, np.array([1]))
    in_mesh = _any(body, _in_cells(body, column, chart.mesh.maps))
    if chart.margin is None or (precision := max(precision, chart.margin.precision)) <= EPS:
        return in_mesh
    in_margin = _any(body, _in_cells(body, column, chart.margin.mesh.maps))
    return body.apply("Max", in_mesh, body.apply("Min", in_margin, _near_boundary(body, column, chart.mesh, precision)))


def _near_boundary(body: OnnxGraph, x: str, mesh: SortedMesh, precision: float) -> str:
    """Whether the point x, (m, 1), is within its `precision` of a boundary facet's box, and of that facet's cell."""
    low, high = mesh.bounds
    size = body.apply("Max", body.apply("Abs", x), (high - low)[:, None])
    slack = body.apply("Mul", size, body.numbers(ROUNDINGS_OFF * precision))
    box_low, box_high = np.vsplit(bounding_boxes(mesh.points, mesh.boundary.nodes).T, 2)
    above_low = _at_most(body, box_low, body.apply("Add", x, slack))
    below_high = _at_most(body, body.apply("Sub", x, slack), box_high)
    near_box = _all(body, body.apply("Min", above_low, below_high))
    return _any(body, body.apply("Min", near_box, _in_cells(body, x, mesh.maps[mesh.boundary.cells], slack)))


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
