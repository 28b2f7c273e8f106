"""A program that copies some steps of an ADIOS2 folder to its standard output, as a NumPy archive.

    python adios_export.py FOLDER [FIRST_STEP]

ADIOS2 crashes on some damaged files, so it runs in a process of its own. To start quickly, this imports nothing of
fem2relu. The archive has these arrays:

- "schema": the attribute vtk.xml, or an empty text.
- "times": the variable that the schema calls TIME, at every step. Without one, 0, 1, 2 and so on.
- "mesh steps": for every step, the one at which its mesh was written.
- "steps": those that were copied. Without FIRST_STEP, only the last.
- "step/process/name", as in "7/0/u": what each process wrote of a variable at those steps, and at their mesh steps.
"""

import io
import re
import sys
from collections.abc import Iterator
from html import unescape
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from adios2 import Stream

#: The exit status if ADIOS2 is missing, or cannot be loaded.
NO_ADIOS2 = 3

# Starting takes about as long as copying this much, so steps go on being copied up to here.
_BYTES_AT_ONCE = 1 << 25
# ADIOS2's compressors gain less than this. A count past it is wrong, and must take no memory.
_BEST_COMPRESSION = 10_000


def _steps(path: Path) -> Iterator["Stream"]:
    """The file at each step that is complete. Random access fails on the files of DOLFINx that reuse their mesh."""
    try:
        from adios2 import Adios, Stream
        from adios2.bindings import StepStatus
    except ImportError:
        sys.exit(NO_ADIOS2)

    # By default it waits for a solver that is running or was killed, and for the rest of a file that is cut off.
    settings = Adios().declare_io("reader")
    settings.set_parameter("OpenTimeoutSecs", "0.1")
    settings.add_transport("File", {"Library": "stdio"})
    # It is never closed, since that leaves a profile in the temporary folder.
    file = Stream(settings, str(path), "r")
    while file.begin_step(timeout=0.01) == StepStatus.OK:
        yield file
        file.end_step()


def _blocks(file: "Stream", name: str, processes: int, most_values: int) -> Iterator[NDArray[np.generic]]:
    """What each process wrote of a variable at the current step. A single value is the same for all."""
    variable = file.inquire_variable(name)
    for process in range(1 if variable.single_value() else processes):
        variable.set_block_selection(process)
        if variable.selection_size() > most_values:
            raise ValueError(f"{name!r} has more values than the folder can hold")
        yield file.read(variable) if variable.selection_size() else np.empty(variable.count())


def exported(path: Path, first: int | None) -> dict[str, NDArray[np.generic]]:
    """The arrays of the archive, with the steps from `first` on, or else with the last."""
    most_values = _BEST_COMPRESSION * sum(file.stat().st_size for file in path.iterdir())
    schema = ""
    times: list[float] = []
    mesh_steps: list[int] = []
    for step, file in enumerate(_steps(path)):
        if not schema and "vtk.xml" in file.available_attributes():
            schema = file.read_attribute_string("vtk.xml")
        time = re.search(r'Name="TIME"[^>]*>\s*(\w+)', schema)
        times.append(float(next(_blocks(file, time[1], 1, most_values)).item()) if time else step)
        mesh_steps.append(mesh_steps[-1] if step and file.inquire_variable("geometry") is None else step)

    arrays = {"schema": np.array(schema), "times": np.array(times), "mesh steps": np.array(mesh_steps)}
    names = list(map(unescape, re.findall(r'Name="([^"]*)"', schema)))
    first = len(times) - 1 if first is None else first
    processes = size = 0
    # A solver that is still running may have added steps since.
    for step, file in enumerate(islice(_steps(path), len(times))):
        if step < first and step != mesh_steps[first]:
            continue
        if file.inquire_variable("geometry") is not None:
            # Only real numbers may be asked for their blocks: ADIOS2 takes the extremes of bytes for text.
            processes = len(file.engine.blocks_info("geometry", file.current_step()))
        for name in filter(file.inquire_variable, names):
            for process, block in enumerate(_blocks(file, name, processes, most_values)):
                arrays[f"{step}/{process}/{name}"] = block
                size += block.nbytes
        arrays["steps"] = np.arange(first, step + 1)
        if step >= first and size > _BYTES_AT_ONCE:
            break
    return arrays


if __name__ == "__main__":
    # ADIOS2 would take seconds to import these, for arrays on a GPU.
    sys.modules.update(dict.fromkeys(("torch", "cupy")))  # type: ignore[arg-type]
    archive = io.BytesIO()
    folder, *steps = sys.argv[1:]
    np.savez(archive, **exported(Path(folder), int(steps[0]) if steps else None))  # type: ignore[arg-type]
    sys.stdout.buffer.write(archive.getbuffer())
