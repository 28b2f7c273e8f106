"""What reports say about a mesh. The fields are keys of --json, and the methods give the text."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from fem2relu.support.text import axis_names, counted

if TYPE_CHECKING:
    import fem2relu as f2r
    from fem2relu.geometry.mapped_cells import MappedCells
    from fem2relu.geometry.sorted_mesh import SortedMesh

_SIMPLICES = {1: "line", 2: "triangle", 3: "tetra"}
#: The singular and the plural of each shape that does not just add an s.
_CELL_NAMES = {
    "line": ("segment", "segments"),
    "tetra": ("tetrahedron", "tetrahedra"),
    "hexahedron": ("hexahedron", "hexahedra"),
}
_LOWER_DIMENSIONS = {1: "lines", 2: "a surface"}


class CellKind(NamedTuple):
    """The cells of one shape and one number of nodes."""

    shape: str
    nodes_per_cell: int
    #: Whether their maps have nodes besides the corners.
    curved: bool
    cells: int

    def text(self) -> str:
        """As in "720 triangles" or "12 curved quads of 9 nodes"."""
        singular, plural = _CELL_NAMES.get(self.shape, (self.shape, f"{self.shape}s"))
        name = singular if self.cells == 1 else plural
        return (
            f"{self.cells:,} curved {name} of {self.nodes_per_cell} nodes" if self.curved else f"{self.cells:,} {name}"
        )


class MeshSummary(NamedTuple):
    dim: int
    nodes: int
    cells: int
    #: The file's coordinates that the mesh keeps, such as "xy".
    axes: str
    #: The corners of the bounding box.
    lower: list[float]
    upper: list[float]
    #: That of the cells, which is below `dim` for a surface or for lines in space.
    cell_dim: int
    kinds: list[CellKind]

    @classmethod
    def of(cls, mesh: f2r.Mesh | f2r.CellMesh) -> MeshSummary:
        from fem2relu.fem.mesh import Mesh

        return cls.of_cells(mesh.sorted if isinstance(mesh, Mesh) else mesh.mapped, mesh.origin.axes)

    @classmethod
    def before_splitting(cls, u: f2r.FEFunction | f2r.CellFunction) -> MeshSummary | None:
        """The file's own cells, if u was made by splitting them."""
        return None if u.split_from is None else cls.of(u.split_from.mesh)

    @classmethod
    def of_cells(cls, mesh: SortedMesh | MappedCells, axes: str) -> MeshSummary:
        """With `axes` empty, the coordinates get the usual names."""
        from fem2relu.geometry.sorted_mesh import SortedMesh

        if isinstance(mesh, SortedMesh):
            cell_dim = mesh.dim
            kinds = [CellKind(_SIMPLICES.get(mesh.dim, "cell"), mesh.dim + 1, False, len(mesh.cells))]
        else:
            cell_dim = mesh.cell_dim
            pairs = zip(mesh.elements, mesh.cell_blocks, strict=True)
            kinds = [CellKind(each.shape, each.size, each.degree > 1, len(cells.nodes)) for each, cells in pairs]
        lower, upper = mesh.bounds
        return cls(
            dim=mesh.dim,
            nodes=len(mesh.points),
            cells=sum(kind.cells for kind in kinds),
            axes="".join(axis_names(mesh.dim, axes)),
            lower=lower.tolist(),
            upper=upper.tolist(),
            cell_dim=cell_dim,
            kinds=kinds,
        )

    def text(self) -> str:
        """As in "2D, 401 nodes, 720 triangles" or "a surface in 3D, 98 nodes, 96 quads"."""
        where = f"{self.dim}D" if self.cell_dim == self.dim else f"{_LOWER_DIMENSIONS[self.cell_dim]} in {self.dim}D"
        return f"{where}, {counted(self.nodes, 'node')}, {self.cells_text()}"

    def cells_text(self) -> str:
        """As in "12 quads, 4 triangles"."""
        return ", ".join(kind.text() for kind in self.kinds)

    def box_text(self) -> str:
        """As in "[0, 2] × [0, 1]"."""
        return " × ".join(f"[{low:.8g}, {high:.8g}]" for low, high in zip(self.lower, self.upper, strict=True))
