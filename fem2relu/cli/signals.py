"""Ending on a signal by an exception, since unwinding removes a half-written file."""

import signal
import threading
from traceback import walk_stack
from types import FrameType


def stop_on_signals() -> None:
    for number in (getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)


def _stop(number: int, frame: FrameType | None) -> None:
    # While numba compiles, LLVM calls back into Python, where an exception would be lost and break the compilation.
    if any(caller.f_globals.get("__name__", "").startswith("llvmlite.") for caller, _ in walk_stack(frame)):
        again = threading.Timer(0.01, signal.raise_signal, [number])
        again.daemon = True
        again.start()
    else:
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
