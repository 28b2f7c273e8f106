"""Optional dependencies."""

from importlib import import_module

from fem2relu.errors import MissingExtraError

_MODULES = {"torch": ("torch",), "onnx": ("onnx", "onnxruntime")}


def require(extra: str, job: str) -> None:
    """Import the modules of an extra, or say how to install them."""
    try:
        for module in _MODULES[extra]:
            import_module(module)
    except ImportError as error:
        raise MissingExtraError(job, extra) from error
