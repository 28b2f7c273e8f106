"""The text of the C file and of its header."""

from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import TextIO

import numpy as np

from fem2relu.backends.c.layout import LANES, ChartOutlines, DenseLayers, StagedPlan
from fem2relu.backends.c.literals import TableWriter, string_literal
from fem2relu.geometry.sorted_mesh import ROUNDINGS_OFF
from fem2relu.network import activations
from fem2relu.network.network import Network
from fem2relu.network.plan import tables
from fem2relu.network.plan.derivation import plan_of
from fem2relu.network.plan.location import locator_of
from fem2relu.network.plan.location.cells import ALLOWANCES_INSIDE
from fem2relu.network.tent_chart import SUPPORT

#: Both files start with this line.
MARK = "/* A ReLU network, written by fem2relu export. */\n"

# This many points are located together, which is about how many loads from memory can wait at once.
_BLOCK = 32
# A batch has room for the regions of one point at the worst, and for this many pairs of the others.
_SPARE_PAIRS = 4 * LANES
# Half the stack of a thread under musl, which has the smallest of the common ones.
_LARGEST_ON_STACK = 1 << 16
# A `Point` of plan.c has two pointers and a region, and a cell for each chart.
_WAITING_POINT_BYTES = 20
_CELL_BYTES = 4

_KINDS = ("IDENTITY", "RELU", "POWER", "TANH", "SIGMOIDAL", "SIGMOID", "SOFTPLUS", "GELU", "SQUARE", "EVEN_SQUARE")
_PLAN_CONSTANTS = ("SHARED", "CELLS", "OVERLAPS", "FULL_PALETTE")


class CSource:
    """The source of a network whose functions start with `name`, which must be a C identifier."""

    def __init__(self, net: Network, name: str) -> None:
        names = net.names or [""] * net.num_outputs
        self._words = {
            "name": name,
            "NAME": name.upper(),
            "inputs": net.num_inputs,
            "outputs": net.num_outputs,
            "input_names": ", ".join(map(string_literal, net.input_names)),
            "names": ",\n".join(map(string_literal, names)),
        }
        charts = net.charts
        data: DenseLayers | StagedPlan
        if net.info.dense:
            data = DenseLayers.of(net)
            locators = [locator_of(chart) for chart in charts]
            parts = ["dense"]
            sizes, self.workspace = _dense_sizes(net, data)
        else:
            data = StagedPlan.of(plan_of(net))
            locators = [chart.locator for chart in data.charts]
            parts = ["neurons", "plan"]
            sizes, self.workspace = _plan_sizes(net, data)
        dims = {locator.dim for locator in locators} or {1}
        self._macros = {
            **_common_macros(net),
            **sizes,
            "LARGE_WORKSPACE": int(self.workspace > _LARGEST_ON_STACK),
            "MOST_DIM": max(dims),
            "DIM(locator)": "MOST_DIM" if len(dims) == 1 else "((locator)->dim)",
        }
        self._runtime = "\n".join(_runtime_file(f"{part}.c") for part in ["basics", "location", *parts, "inside"])
        self.tables = TableWriter(self._runtime)
        self.tables.define("network", data)
        self.tables.define("outlines", ChartOutlines.of(charts, locators))

    @property
    def header(self) -> str:
        return MARK + "\n" + Template(_runtime_file("header.h")).substitute(self._words)

    def write(self, file: TextIO) -> None:
        """Write the C file. It repeats the header, so it compiles alone and under any name."""
        file.write(self.header + "\n")
        file.writelines(f"#define {macro} {value}\n" for macro, value in self._macros.items())
        file.write("\n" + self._runtime + "\n")
        file.write(Template(_runtime_file("interface.c")).substitute(self._words))
        file.write("\n/* ---- The network ---- */\n\n")
        self.tables.write(file)


def _common_macros(net: Network) -> Mapping[str, object]:
    kinds = net.hidden.rows.codes[:, 0]
    return {
        "INPUTS": net.num_inputs,
        "OUTPUTS": net.num_outputs,
        "LANES": LANES,
        "BLOCK": _BLOCK,
        "SUPPORT": SUPPORT,
        "ROUNDINGS_OFF": ROUNDINGS_OFF,
        "ALLOWANCES_INSIDE": ALLOWANCES_INSIDE,
        "HAS_SMOOTH_ACTIVATIONS": int(np.isin(kinds, [*activations.SMOOTH_NAMES, activations.SIGMOIDAL]).any()),
        **{kind: getattr(activations, kind) for kind in _KINDS},
    }


def _dense_sizes(net: Network, data: DenseLayers) -> tuple[Mapping[str, object], int]:
    """The macros of dense.c, and the bytes of its workspace."""
    widest = max(net.num_inputs, *(layer.width for layer in data.layers))
    workspace = 2 * (1 + net.num_inputs) * widest * np.dtype(net.info.dtype).itemsize
    return {"real": "float" if net.info.dtype == "float32" else "double", "WIDEST": widest}, workspace


def _plan_sizes(net: Network, data: StagedPlan) -> tuple[Mapping[str, object], int]:
    """The macros of neurons.c and plan.c, and about the bytes of their workspace."""
    of_a_point = max(1, sum(1 + chart.locator.most_overlaps for chart in data.charts))
    pairs = of_a_point + _SPARE_PAIRS
    span = min(1 + net.num_inputs, LANES)
    palettes = np.append(data.cell_palettes, data.overlap_palettes)
    num_palettes = 1 + int(palettes[palettes < tables.FULL_PALETTE].max(initial=-1))
    sizes = {
        "CHARTS": len(data.charts),
        "SHARED_WIDTH": data.shared_width,
        "OWN_WIDTH": data.own_width,
        "QUEUES": 2 * num_palettes + 1,
        "MOST_SPAN": span,
        "PAIRS_OF_A_POINT": of_a_point,
        "MOST_PAIRS": pairs,
        **{name: getattr(tables, name) for name in _PLAN_CONSTANTS},
    }
    of_batch = (data.shared_width * LANES + pairs * data.own_width * span) * np.dtype(float).itemsize
    of_waiting_point = _WAITING_POINT_BYTES + _CELL_BYTES * len(data.charts)
    return sizes, of_batch + sizes["QUEUES"] * LANES * of_waiting_point


def _runtime_file(name: str) -> str:
    return (files("fem2relu.backends.c") / "runtime" / name).read_text(encoding="ascii")
