"""What reports say about a mesh, a function and a network."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fem2relu.fem.function import FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints


@dataclass(frozen=True)
class MeshSummary:
    dim: int
    nodes: int
    cells: int
    #: The file's coordinates that the mesh keeps, such as "xy".
    axes: str
    #: The corners of the bounding box.
    lower: list[float]
    upper: list[float]

    @classmethod
    def of(cls, mesh: Mesh) -> "MeshSummary":
        return cls.of_arrays(mesh.points, mesh.cells, mesh.origin.axes)

    @classmethod
    def of_arrays(cls, points: Floats, cells: Ints, axes: str) -> "MeshSummary":
        nodes, dim = points.shape
        return cls(
            dim, nodes, len(cells), axes or "xyz"[:dim], points.min(axis=0).tolist(), points.max(axis=0).tolist()
        )


@dataclass(frozen=True)
class FunctionSummary:
    lowest_degree: int
    degree: int
    unknowns: int
    components: int
    names: tuple[str, ...] | None
    #: The range of the nodal values, over all components.
    min: float
    max: float

    @classmethod
    def of(cls, u: FEFunction) -> "FunctionSummary":
        extremes = float(u.values.min()), float(u.values.max())
        return cls(int(u.space.degrees.min()), u.degree, u.space.size, u.components, u.names, *extremes)


@dataclass(frozen=True)
class LayerSummary:
    neurons: int
    weights: int
    activation: str


@dataclass(frozen=True)
class NetworkSummary:
    construction: str
    reason: str
    degree: int | None
    num_inputs: int
    num_outputs: int
    #: L, N and M.
    num_layers: int
    num_neurons: int
    num_weights: int
    error_bound: float | None
    gradient_bound: float | None
    guaranteed: bool
    norm: str
    tol: float | None
    axes: str
    names: tuple[str, ...] | None
    notes: tuple[str, ...]
    problem: Mapping[str, Any] | None
    source: Mapping[str, Any] | None
    layers: list[LayerSummary]

    @classmethod
    def of(cls, net: Network) -> "NetworkSummary":
        info = net.info
        return cls(
            construction=info.construction,
            reason=info.reason,
            degree=info.degree,
            num_inputs=net.num_inputs,
            num_outputs=net.num_outputs,
            num_layers=net.num_layers,
            num_neurons=net.num_neurons,
            num_weights=net.num_weights,
            error_bound=info.error_bound,
            gradient_bound=info.gradient_bound,
            guaranteed=info.guaranteed,
            norm=info.norm,
            tol=info.tol,
            axes=info.axes,
            names=info.names,
            notes=info.notes,
            problem=info.problem,
            source=info.source,
            layers=[LayerSummary(len(layer.bias), layer.num_weights, layer.activation) for layer in net.layers],
        )


@dataclass(frozen=True)
class Written:
    path: Path
    bytes: int

    @classmethod
    def of(cls, path: Path) -> "Written":
        return cls(path, path.stat().st_size)
