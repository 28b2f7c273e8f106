"""Compiling one file after another, with the work on a mesh done only once."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import fem2relu as f2r
from fem2relu.cli.input_function import FunctionSelection
from fem2relu.cli.mesh_summary import MeshSummary
from fem2relu.cli.options import asks_for_compression
from fem2relu.cli.output_paths import check_network_output, check_outputs
from fem2relu.cli.verify_and_save import BuildReport, saved_if_verified, verify_and_save
from fem2relu.errors import ToleranceError

# For files that alternate between a few meshes, earlier networks are kept up to this number and this total size.
# Both trade memory for the time to compile again. A weight takes 12 bytes, so these weights take 600 MB.
_KEPT_MESHES = 8
_KEPT_WEIGHTS = 50_000_000


class _CompiledFunction(NamedTuple):
    function: f2r.FEFunction | f2r.CellFunction
    net: f2r.Network

    @property
    def compiler_notes(self) -> tuple[str, ...]:
        """Those notes of the network that come neither from the mesh nor from the function."""
        return self.net.info.notes[len(self.function.mesh.notes) + len(self.function.notes) :]

    @property
    def is_tailored(self) -> bool:
        """Whether the hidden layers may depend on the values: by a layer for an offset, or by a gap in the margin."""
        has_offset = self.net.basis is not None and self.net.basis.outside is not None
        return (has_offset or bool(self.compiler_notes)) and bool(self.function.values.any())

    def has_hats_for(self, u: f2r.FEFunction | f2r.CellFunction) -> bool:
        """Whether its hidden layers are the hats of the mesh of u, and u is a sum of those."""
        is_sum_of_hats = isinstance(u, f2r.FEFunction) and u.degree == self.function.degree == 1
        return is_sum_of_hats and self.function.mesh is u.mesh and self.net.basis is not None


class UnsavedBuild(NamedTuple):
    """What a worker hands back. Only the command itself writes, so that its rules on outputs hold."""

    net: f2r.Network
    report: BuildReport
    #: The files that were read.
    sources: tuple[Path, ...]

    def saved(self, path: Path, output: Path | None) -> BuildReport:
        """Save the network of the file `path`, if it passed its verification."""
        check_outputs([output], inputs=self.sources)
        report = self.report
        saved = saved_if_verified(self.net, report.verification, report.mesh, report.function, path, output)
        return saved._replace(split_from=report.split_from)


class FileCompiler:
    """Compiles files in one way. A mesh that comes again is not validated again, and at degree 1 not compiled again."""

    def __init__(self, selection: FunctionSelection, compile_keywords: Mapping[str, Any], *, thorough: bool) -> None:
        self._selection = selection
        self._compile_keywords = compile_keywords
        self._thorough = thorough
        #: By a checksum of the file's points, oldest first. The reader tells whether the mesh is really the same.
        self._earlier: dict[int, _CompiledFunction] = {}

    def compile(self, path: Path, output: Path | None) -> BuildReport:
        """Read, compile, verify and save one file."""
        file = f2r.MeshFile(path)
        check_outputs([output], inputs=file.sources)
        check_network_output(output)
        net, u, reused = self._network(file)
        return verify_and_save(net, u, path, output, thorough=self._thorough)._replace(reused=reused)

    def build_apart(self, path: Path) -> UnsavedBuild:
        """Read, compile and verify one file. No earlier one is reused, so the network is the same on any worker."""
        file = f2r.MeshFile(path)
        afresh = FileCompiler(self._selection, self._compile_keywords, thorough=self._thorough)
        net, u, _ = afresh._network(file)
        return UnsavedBuild(net, verify_and_save(net, u, path, None, thorough=self._thorough), file.sources)

    def _network(self, file: f2r.MeshFile) -> tuple[f2r.Network, f2r.FEFunction | f2r.CellFunction, bool]:
        """The network of a file, its function, and whether it has the hidden layers of an earlier file."""
        checksum = zlib.crc32(file.points.tobytes())
        earlier = self._earlier.get(checksum)
        u = self._selection.function(file, reuse=earlier.function.mesh if earlier else None)
        # A compressed network's mesh suits one field alone.
        is_compressed = asks_for_compression(self._compile_keywords)
        may_reuse = earlier is not None and not is_compressed and earlier.has_hats_for(u)
        net = self._on_earlier_layers(checksum, u) if may_reuse and isinstance(u, f2r.FEFunction) else None
        reused = net is not None
        if net is None:
            self._make_room()
            compiled = self._compiled(u)
            net = compiled.net
            if not may_reuse:
                self._earlier[checksum] = compiled

        net = net.with_info(source={"file": file.path.name, **_cells_entry(u), **self._selection.record()})
        return net, u, reused

    def _compiled(self, u: f2r.FEFunction | f2r.CellFunction) -> _CompiledFunction:
        return _CompiledFunction(u, f2r.compile(u, **self._compile_keywords))

    def _on_earlier_layers(self, checksum: int, u: f2r.FEFunction) -> f2r.Network | None:
        """The network of `u` on the hidden layers kept for its mesh, or None if its own might be more exact."""
        from fem2relu.compiler.splitting_error import with_splitting_error

        if self._earlier[checksum].is_tailored:
            # The function 0 gets the layers that `compile` tries first for any other.
            self._earlier[checksum] = self._compiled(f2r.interpolate(u.mesh, 0))
        earlier = self._earlier[checksum]
        try:
            net = earlier.net.with_values(u.values, u.names)
        except ToleranceError:
            return None
        if not _meets_goal(net, u, self._compile_keywords.get("tol")):
            return None
        if u.split_from is not None:
            net = with_splitting_error(net, u.split_from)
        return net.with_info(notes=(*u.mesh.notes, *u.notes, *earlier.compiler_notes))

    def _make_room(self) -> None:
        """Forget the oldest networks until one more may be kept."""
        while len(self._earlier) >= _KEPT_MESHES or self._kept_weights() > _KEPT_WEIGHTS:
            oldest = next(iter(self._earlier))
            del self._earlier[oldest]

    def _kept_weights(self) -> int:
        return sum(compiled.net.num_weights for compiled in self._earlier.values())


def _cells_entry(u: f2r.FEFunction | f2r.CellFunction) -> dict[str, str]:
    """The file's cells for `info.source`, unless they are plain simplices. The network may have cut them."""
    mesh = (u.split_from or u).mesh
    return {} if isinstance(mesh, f2r.Mesh) else {"cells": MeshSummary.of(mesh).cells_text()}


def _meets_goal(net: f2r.Network, u: f2r.FEFunction, tol: float | None) -> bool:
    """Whether each component is as exact as `compile` tries to make it. `with_values` accepts 100 times the error."""
    from fem2relu.network.offset import dominant_offsets
    from fem2relu.network.rounding import Allowance, Tolerances

    values = u.values.reshape(len(u.values), -1)
    goals = Allowance.of(u.mesh.sorted, values, dominant_offsets(values), Tolerances(tol, tol)).goals
    assert net.info.error_budget is not None
    return bool((net.info.error_budget.by_output <= goals).all())
