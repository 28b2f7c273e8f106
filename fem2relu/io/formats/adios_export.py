"""A program that copies one step of an ADIOS2 folder to its standard output, as a NumPy archive.

    python adios_export.py FOLDER STEP

ADIOS2 crashes on some damaged files, so it runs in a process of its own. To start quickly, this imports nothing of
fem2relu. The archive has these arrays:

- "schema": the attribute vtk.xml, or an empty text.
- "times": the variable that the schema calls TIME, at every step. Without one, 0, 1, 2 and so on.
- "0/name", "1/name" and so on: what each process wrote of a variable at that step. A mesh may be of an earlier one.
"""

import io
import re
import sys
from collections.abc import Iterator
from html import unescape
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from adios2 import Stream

_MESH = ("geometry", "connectivity", "types")
# ADIOS2's compressors gain less than this. A count past it is wrong, and must take no memory.
_BEST_COMPRESSION = 10_000


def _steps(path: Path) -> Iterator["Stream"]:
    """The file at each step that is complete. Random access fails on the files of DOLFINx that reuse their mesh."""
    from adios2 import Stream
    from adios2.bindings import StepStatus

    with Stream(str(path), "r") as file:
        # Without a timeout it would wait for a solver that is still running, or that was killed.
        while file.begin_step(timeout=0.01) == StepStatus.OK:
            yield file
            file.end_step()


def _blocks(file: "Stream", name: str, most_values: int) -> Iterator[NDArray[np.generic]]:
    """What each process wrote of a variable at the current step."""
    variable = file.inquire_variable(name)
    for process in range(len(file.engine.blocks_info(name, file.current_step()))):
        variable.set_block_selection(process)
        if variable.selection_size() > most_values:
            raise ValueError(f"{name!r} has more values than the folder can hold")
        yield file.read(variable) if variable.selection_size() else np.empty(variable.count())


def step_arrays(path: Path, step: int) -> dict[str, NDArray[np.generic]]:
    """The arrays of the archive. A negative `step` counts from the end."""
    most_values = _BEST_COMPRESSION * sum(file.stat().st_size for file in path.iterdir())
    schema = ""
    times: list[float] = []
    has_mesh = []
    for file in _steps(path):
        if not schema and "vtk.xml" in file.available_attributes():
            schema = file.read_attribute_string("vtk.xml")
        time = re.search(r'Name="TIME"[^>]*>\s*(\w+)', schema)
        times.append(float(next(_blocks(file, time[1], most_values)).item()) if time else len(times))
        has_mesh.append(file.inquire_variable(_MESH[0]) is not None)

    arrays = {"schema": np.array(schema), "times": np.array(times)}
    step %= max(len(times), 1)
    mesh_step = max(np.flatnonzero(has_mesh[: step + 1]), default=step)
    for position, file in zip(range(step + 1), _steps(path), strict=False):
        for name in file.available_variables() if position in (mesh_step, step) else ():
            if position == (mesh_step if name in _MESH else step) and f'"{name}"' in unescape(schema):
                arrays |= {f"{i}/{name}": block for i, block in enumerate(_blocks(file, name, most_values))}
    return arrays


if __name__ == "__main__":
    # ADIOS2 would take seconds to import these, for arrays on a GPU.
    sys.modules.update(dict.fromkeys(("torch", "cupy")))  # type: ignore[arg-type]
    archive = io.BytesIO()
    np.savez(archive, **step_arrays(Path(sys.argv[1]), int(sys.argv[2])))  # type: ignore[arg-type]
    sys.stdout.buffer.write(archive.getbuffer())
