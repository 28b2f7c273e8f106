"""The command line. Each command is one file in commands/, and the files here hold what several of them share.

`--help` imports all of them and must be quick, so none imports numpy, numba or a module that does at its top. They
reach the library through `f2r`, whose names load on first use, or by an import inside a function.
"""

from fem2relu.cli.app import main

__all__ = ["main"]
