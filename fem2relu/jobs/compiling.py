"""`compile`: from result files to saved networks."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from fem2relu.compiler.driver import compile
from fem2relu.errors import Fem2ReluError, FileError
from fem2relu.fem.function import FEFunction
from fem2relu.io.meshes import MeshFile
from fem2relu.jobs.delivery import Build, deliver
from fem2relu.jobs.outputs import NETWORK_SUFFIX, check_network_output, network_paths, protect
from fem2relu.jobs.selection import Selection
from fem2relu.network.network import Network

#: For files that alternate between a few meshes, earlier networks are kept up to this number and total size.
KEPT_MESHES, KEPT_WEIGHTS = 8, 50_000_000


@dataclass(frozen=True)
class Refusal:
    """A file of a batch that was bad input."""

    input: Path
    error: str
    ok: bool = False


@dataclass(frozen=True)
class Batch:
    ok: bool
    #: How many files gave a verified network, failed verification, and were bad input.
    verified: int
    failed: int
    refused: int
    results: Sequence[Build | Refusal]

    @classmethod
    def of(cls, results: Sequence[Build | Refusal]) -> "Batch":
        verified, refused = sum(r.ok for r in results), sum(isinstance(r, Refusal) for r in results)
        return cls(verified == len(results), verified, len(results) - verified - refused, refused, results)


class _Compiled(NamedTuple):
    function: FEFunction
    net: Network


@dataclass
class Compiler:
    """Compiles files in one way. A mesh that comes again is not validated again, and at degree 1 not compiled again."""

    selection: Selection
    #: Keywords of `compile`.
    options: Mapping[str, Any]
    thorough: bool = False
    #: By a checksum of the file's points, oldest first. The reader tells whether the mesh is really the same.
    _earlier: dict[int, _Compiled] = field(default_factory=dict)

    def file(self, path: Path, output: Path | None) -> Build:
        file = MeshFile(path)
        protect(file.sources, output)
        check_network_output(output)
        key = zlib.crc32(file.points.tobytes())
        earlier = self._earlier.get(key)
        u = self.selection.function(file, earlier.function.mesh if earlier else None)
        net = self._from_earlier(earlier, u)
        reused = net is not None
        if net is None:
            self._make_room()
            net = compile(u, **self.options)
            self._earlier[key] = _Compiled(u, net)
        net = net.with_info(source={"file": path.name, **self.selection.record()})
        return replace(deliver(net, u, path, output, thorough=self.thorough), reused=reused)

    def _from_earlier(self, earlier: _Compiled | None, u: FEFunction) -> Network | None:
        """The network of `u` on the earlier hidden layers, if they suit it."""
        if not (earlier and earlier.function.mesh is u.mesh and earlier.function.degree == u.degree == 1):
            return None
        net = earlier.net.with_values(u.values, u.names).with_info(notes=(*u.mesh.notes, *u.notes))
        tol = self.options.get("tol")
        return None if tol and net.error_bound > tol * abs(u.values).max() else net

    def _make_room(self) -> None:
        kept = self._earlier
        while len(kept) >= KEPT_MESHES or sum(net.num_weights for _, net in kept.values()) > KEPT_WEIGHTS:
            del kept[next(iter(kept))]

    def batch(self, paths: Sequence[Path], folder: Path | None) -> Iterator[Build | Refusal]:
        """One result for each path, as it is done. A bad file does not stop the rest."""
        outputs: Sequence[Path | None] = [None] * len(paths)
        if folder is not None:
            if not folder.is_dir() and (folder.exists() or folder.suffix == NETWORK_SUFFIX):
                raise FileError(f"{folder}: several files give several networks. Give -o a folder, such as nets/.")
            outputs = network_paths(paths, folder)
            protect(paths, *outputs)
        for path, output in zip(paths, outputs, strict=True):
            try:
                yield self.file(path, output)
            except Fem2ReluError as error:
                yield Refusal(path, str(error))
            except MemoryError:
                yield Refusal(path, f"{path}: there is not enough memory for this file.")
