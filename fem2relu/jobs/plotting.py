"""`plot`: a picture of saved networks or of a mesh."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fem2relu.errors import InputError
from fem2relu.io.meshes import MeshFile, is_mesh_file
from fem2relu.io.network_file import load
from fem2relu.jobs.outputs import protect
from fem2relu.jobs.selection import Selection
from fem2relu.jobs.summaries import Written
from fem2relu.jobs.verifying import reference_for
from fem2relu.plotting.plot import plot
from fem2relu.support.text import stage


@dataclass(frozen=True)
class Picture:
    ok: bool
    output: Written


def plot_files(
    paths: Sequence[Path], output: Path, against: Path | None, selection: Selection, **options: Any
) -> Picture:
    """`options` are those of `plot`. An error is measured `against` a file, or else against a formula."""
    protect(paths, output)
    subject: Any
    if len(paths) == 1 and is_mesh_file(paths[0]):
        if against is not None:
            raise InputError(f"--against measures the error of a network, and {paths[0]} is a mesh. Compile it first.")
        file = MeshFile(paths[0])
        protect(file.sources, output)
        chosen = selection.field or selection.formula or options.get("kind") == "field"
        subject = selection.function(file) if chosen else file.mesh(split=True, seams=selection.seams or "join")
    else:
        nets = [load(path) for path in paths]
        subject = nets if len(nets) > 1 or options.get("kind") == "convergence" else nets[0]
        if against is not None:
            reference = reference_for(nets[-1], against, selection)
            protect(reference.sources, output)
            options["reference"] = reference.function
        elif selection.formula:
            options["reference"] = selection.formula[0] if len(selection.formula) == 1 else list(selection.formula)
        elif selection.field:
            raise InputError("--field names a field of a file. Choose an output of the network with --component.")
    stage("drawing")
    plot(subject, path=output, **options)
    return Picture(True, Written.of(output))
