"""Where results go. No output replaces an input, or another output of the same run."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from fem2relu.errors import FileError
from fem2relu.io.meshes import is_mesh_file
from fem2relu.io.network_file import is_network_file

NETWORK_SUFFIX = ".safetensors"


def protect(inputs: Iterable[Path], *outputs: Path | None) -> None:
    """Refuse outputs that are inputs or each other, under any spelling or link, before the work is done."""
    taken = {_identity(path): f"the input {path}" for path in inputs}
    for output in filter(None, outputs):
        if (identity := _identity(output)) in taken:
            raise FileError(f"{output}: writing this would replace {taken[identity]}. Choose another name.")
        _check_writable(output)
        taken[identity] = f"the output {output}"


def _check_writable(path: Path) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise FileError(f"{path}: this is a folder or a device. Give the name of a file.")
    folder = next(parent for parent in Path(os.path.realpath(path)).parents if os.path.exists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise FileError(f"{path}: cannot be written, since {folder} is no folder that you may write to.")


def _identity(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def check_network_output(path: Path | None) -> None:
    """A network replaces only a network. `-o results/*.vtu` would otherwise destroy the first result."""
    if path is None or path.suffix == NETWORK_SUFFIX:
        return
    advice = f"Give -o a name that ends in {NETWORK_SUFFIX}"
    if path.suffix.lower() == ".onnx":
        raise FileError(f"{path}: this command does not write ONNX. {advice}, then run fem2relu export on that.")
    if is_mesh_file(path):
        raise FileError(f"{path}: this is the name of a mesh file, and the output is a network. {advice}.")
    if path.is_file() and path.stat().st_size and not is_network_file(path):
        raise FileError(f"{path}: this file exists and is no network, so it is not replaced. {advice}.")


def is_folder(output: str | None) -> bool:
    return output is not None and (output.endswith(("/", os.sep)) or os.path.isdir(output))


def network_path(source: Path, output: str | None) -> Path | None:
    """The file that `output` names, or one named after `source` if it names a folder."""
    if output is None:
        return None
    return network_paths([source], Path(output))[0] if is_folder(output) else Path(output)


def network_paths(sources: Sequence[Path], folder: Path) -> list[Path]:
    """A different file for each source: by its stem, and where stems clash, by its suffix or its folders too."""
    names = [source.stem for source in sources]
    for group in _clashes(names):
        paths = [Path(os.path.abspath(sources[i])) for i in group]
        root = os.path.commonpath([path.parent for path in paths])
        for i, path in zip(group, paths, strict=True):
            names[i] = "-".join([*path.parent.relative_to(root).parts, path.stem])
    for group in _clashes(names):
        for i in group:
            names[i] += sources[i].suffix
    while groups := _clashes(names):
        for count, i in enumerate(groups[0], 1):
            names[i] += f"-{count}"
    return [folder / (name + NETWORK_SUFFIX) for name in names]


def _clashes(names: Sequence[str]) -> list[list[int]]:
    """The places of names that are equal on a file system that ignores case."""
    groups = defaultdict(list)
    for i, name in enumerate(names):
        groups[name.casefold()].append(i)
    return [group for group in groups.values() if len(group) > 1]
