"""Compiling an exported C file with the system's compiler, and calling it."""

import ctypes
import shutil
import subprocess
from itertools import count
from pathlib import Path

import numpy as np

COMPILER = shutil.which("cc")
STRICT = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"

_numbers = count()


class CLibrary:
    def __init__(self, net, export, *flags):
        # The loader would take a library that it knows by this name for the new one.
        self.path = Path(export.path).with_name(f"library{next(_numbers)}.so").absolute()
        command = [COMPILER, *flags, "-shared", "-fPIC", export.path, "-o", self.path, "-lm"]
        built = subprocess.run(command, capture_output=True, text=True)
        assert built.returncode == 0, built.stderr[:3000]
        self.library = ctypes.CDLL(self.path)
        self.name = export.name
        self.inputs = net.num_inputs
        self.outputs = net.num_outputs

    def _call(self, function, x, shape, dtype=float):
        x = np.ascontiguousarray(x, float).reshape(-1, self.inputs)
        result = np.full((len(x), *shape), 77, dtype)
        pointers = (ctypes.c_void_p(array.ctypes.data) for array in (x, result))
        self.library[f"{self.name}_{function}"](ctypes.c_size_t(len(x)), *pointers)
        return result

    def evaluate(self, x):
        return self._call("evaluate", x, [self.outputs])

    def gradient(self, x):
        return self._call("gradient", x, [self.outputs, self.inputs])

    def inside(self, x):
        return self._call("inside", x, [], np.uint8)

    def names(self):
        return [name.decode() for name in (ctypes.c_char_p * self.outputs).in_dll(self.library, f"{self.name}_names")]
