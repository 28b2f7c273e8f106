"""Where results go. No output replaces an input, another output of the same run, or a file of the user's."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from fem2relu.cli.output_guard import check_replaceable
from fem2relu.errors import FileError
from fem2relu.support.files import check_writable

NETWORK_SUFFIX = ".safetensors"
# The files that only `export` writes. Whoever gives such a name to `solve` or `compile` wants no network file.
_EXPORTED_SUFFIXES = (".c", ".h", ".vnnlib")


def check_outputs(outputs: Iterable[Path | None], *, inputs: Iterable[Path]) -> None:
    """Refuse outputs that cannot be written, or that would replace an input, each other or a file of the user's.

    Commands call this before their work. None stands for an output that was not asked for.
    """
    paths = [output for output in outputs if output is not None]
    check_distinct(paths, inputs=inputs)
    for path in paths:
        check_writable(path)
        check_replaceable(path)


def check_distinct(outputs: Iterable[Path], *, inputs: Iterable[Path]) -> None:
    """Refuse outputs that are inputs or each other, under any spelling or link."""
    taken = {_file_identity(path): f"the input {path}" for path in inputs}
    for output in outputs:
        identity = _file_identity(output)
        if identity in taken:
            raise FileError(f"{output}: writing this would replace {taken[identity]}. Choose another name.")
        taken[identity] = f"the output {output}"


def _file_identity(path: Path) -> Hashable:
    """A value that is equal for all names of one file, whether that exists yet or not."""
    try:
        status = path.stat()
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def check_network_output(path: Path | None) -> None:
    """Refuse a name for a network that promises another format than ours or ONNX, or ONNX without its extra."""
    from fem2relu.backends.onnx.export import require_onnx
    from fem2relu.io.meshes import is_mesh_file

    if path is None or path.suffix == NETWORK_SUFFIX:
        return
    if is_onnx(path):
        require_onnx()
    elif path.suffix.lower() in _EXPORTED_SUFFIXES:
        raise FileError(
            f"{path}: only `fem2relu export` writes {path.suffix} files. "
            f"Give -o a name that ends in {NETWORK_SUFFIX}, and export that."
        )
    elif is_mesh_file(path):
        raise FileError(
            f"{path}: this is the name of a mesh file, and the output is a network. "
            f"Give -o a name that ends in {NETWORK_SUFFIX}."
        )


def is_onnx(path: Path) -> bool:
    """Whether a network is written under this name as ONNX."""
    return path.suffix.lower() == ".onnx"


def is_folder(output: str | None) -> bool:
    """Whether the text of -o names a folder: one that exists, or a new one by a final slash. Refuses a .bp."""
    if output is not None and os.path.isdir(output) and Path(output).suffix == ".bp":
        raise FileError(f"{output}: this folder is a solver's result file. Give -o another folder, such as nets/.")
    return output is not None and (output.endswith(("/", os.sep)) or os.path.isdir(output))


def network_path_for(input_path: Path, output: str | None) -> Path | None:
    """The file that -o names, or one named after the input if -o names a folder."""
    if output is None:
        return None
    if is_folder(output):
        return network_paths([input_path], Path(output))[0]
    return Path(output)


def network_paths(sources: Sequence[Path], folder: Path) -> list[Path]:
    """A different file in `folder` for each source, named by its stem.

    Names that clash get the folders that tell them apart, as in a-u; then their suffix, as in u.vtu; then a number.
    """
    names = [source.stem for source in sources]
    for clash in _clashes(names):
        paths = [Path(os.path.abspath(sources[i])) for i in clash]
        common_folder = os.path.commonpath([path.parent for path in paths])
        for i, path in zip(clash, paths, strict=True):
            own_folders = path.parent.relative_to(common_folder).parts
            names[i] = "-".join([*own_folders, path.stem])
    for clash in _clashes(names):
        for i in clash:
            names[i] += sources[i].suffix
    # A numbered name may clash with yet another.
    while clashes := _clashes(names):
        for number, i in enumerate(clashes[0], 1):
            names[i] += f"-{number}"
    return [folder / (name + NETWORK_SUFFIX) for name in names]


def _clashes(names: Sequence[str]) -> list[list[int]]:
    """The positions of each set of names that are one on a file system that ignores case. a, b, A gives [[0, 2]]."""
    positions = defaultdict(list)
    for i, name in enumerate(names):
        positions[name.casefold()].append(i)
    return [clash for clash in positions.values() if len(clash) > 1]
