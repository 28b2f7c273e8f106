"""Keeping compiled kernels on disk. This is the only file that uses numba's cache classes, which are not public.

numba's own cache watches only the file that defines a kernel, though the machine code holds functions and constants of
other files. This one watches that file and every file of the package that it imports, directly or not.
The cache only saves time, so a folder that cannot be written or a file that cannot be read just means compiling again.
"""

import re
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

_ROOT = Path(__file__).parents[2]
# Kernels see only global names, so imports inside functions do not count. The linter allows no relative imports.
_IMPORT = re.compile(rb"^(?:from|import) (fem2relu[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


def keep_on_disk(dispatcher: Any) -> None:
    """Let a numba function store its machine code, if some folder can take it."""
    with suppress(RuntimeError):
        dispatcher._cache = _KernelCache(dispatcher.py_func)


@cache
def sources_digest(module: str) -> str:
    """A hash of the source of a module, such as "fem2relu.geometry.boxes", and of all that it imports from here."""
    sources: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in sources:
            sources[name], imported = _source_and_imports(name)
            waiting += imported
    return sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()


@cache
def _source_and_imports(module: str) -> tuple[bytes, list[str]]:
    """The source of a module, or nothing if there is none of that name, and the names that may be its imports."""
    path = _ROOT.joinpath(*module.split("."))
    is_package = path.is_dir()
    path = path / "__init__.py" if is_package else path.with_suffix(".py")
    source = path.read_bytes() if path.is_file() else b""
    imported = []
    for parent, names in _IMPORT.findall(source):
        imported.append(parent.decode())
        if _ROOT.joinpath(*parent.decode().split(".")).is_dir():
            imported += [f"{parent.decode()}.{name}" for name in re.findall(r"\w+", names.decode())]
    return source, imported


class _KernelCache(FunctionCache):
    """One index file and one data file for each signature, stamped with the digest of the sources.

    numba numbers the data files of all signatures in one index. Two processes that compile different signatures at
    once can then take the same number, and leave one's code under the other's signature.
    """

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        # Taken at import, since the files may change while this process runs.
        self._digest = sources_digest(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        self._cache_file = self._files_of(signature, context.codegen())
        try:
            return super().load_overload(signature, context)
        except Exception:  # Unpickling a file that is cut off or damaged can raise anything.
            with suppress(OSError):
                self._cache_file.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._cache_file = self._files_of(signature, compiled.codegen)
        with suppress(Exception):
            super().save_overload(signature, compiled)

    def _files_of(self, signature: Any, codegen: Any) -> IndexDataCacheFile:
        """numba holds a global lock while it loads or saves, so the attribute that gets this is not shared."""
        variant = sha256(repr((tuple(map(str, signature)), codegen.magic_tuple())).encode()).hexdigest()[:12]
        return IndexDataCacheFile(self.cache_path, f"{self._impl.filename_base}-{variant}", self._digest)
