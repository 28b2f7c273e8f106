"""Seeded damage to valid files, to show that a parser gives a result or a refusal, in bounded time and memory.

    check_mutants(f2r.read_mesh, valid_bytes, tmp_path / "plate.msh")

FEM2RELU_MUTANTS sets the number of mutants of each file, for long runs.
"""

import os
import random
import re
import signal
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from fem2relu.errors import Fem2ReluError

NUM_MUTANTS = int(os.environ.get("FEM2RELU_MUTANTS", "30"))
# Seconds of CPU time for one mutant, which leave room for numba to compile a kernel that only this mutant reaches.
MAX_SECONDS = 30
# Bytes of address space beyond what the process holds already.
MAX_BYTES = 1 << 30

NUMBER = re.compile(rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
# The counts lie within the limits of size, past them, and past 32 and 64 bits.
COUNTS = [b"0", b"-1", b"1", b"45000000", b"999999999", b"4294967297", b"9" * 25]
NOT_COUNTS = [b"0.5", b"1e308", b"1e999", b"NaN", b"-inf", b"word", b""]


def cut_off(data, rng):
    end = rng.randrange(len(data))
    return data[:end], f"cut off after {end} bytes"


def drop_line(data, rng):
    lines = data.splitlines(keepends=True)
    index = rng.randrange(len(lines))
    del lines[index]
    return b"".join(lines), f"line {index + 1} dropped"


def repeat_line(data, rng):
    lines = data.splitlines(keepends=True)
    index = rng.randrange(len(lines))
    lines.insert(index, lines[index])
    return b"".join(lines), f"line {index + 1} repeated"


def swap_lines(data, rng):
    lines = data.splitlines(keepends=True)
    first, second = rng.randrange(len(lines)), rng.randrange(len(lines))
    lines[first], lines[second] = lines[second], lines[first]
    return b"".join(lines), f"lines {first + 1} and {second + 1} swapped"


def flip_byte(data, rng):
    index, mask = rng.randrange(len(data)), rng.choice([1, 2, 4, 8, 16, 32, 64, 128, 255])
    return data[:index] + bytes([data[index] ^ mask]) + data[index + 1 :], f"byte {index} flipped by {mask:#04x}"


def replace_number(data, rng):
    numbers = list(NUMBER.finditer(data))
    if not numbers:
        return flip_byte(data, rng)
    # Counts stand in headers, so half of the draws go to the start of the file.
    found = rng.choice(numbers[:20] if rng.random() < 0.5 else numbers)
    new = rng.choice(COUNTS + NOT_COUNTS)
    return data[: found.start()] + new + data[found.end() :], f"{found[0]} at byte {found.start()} replaced by {new}"


MUTATIONS = [cut_off, drop_line, repeat_line, swap_lines, flip_byte, replace_number, replace_number]


def mutant(data, seed):
    """`data` after one to three mutations, and their description. The same seed gives the same mutant."""
    rng = random.Random(seed)
    descriptions = []
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        if data:
            data, description = rng.choice(MUTATIONS)(data, rng)
            descriptions.append(description)
    return data, ", then ".join(descriptions)


class OutOfTime(BaseException):
    """No `except Exception` in a parser can turn this into a refusal."""


@contextmanager
def capped(seconds=MAX_SECONDS, memory=MAX_BYTES):
    """Raise OutOfTime after `seconds` of CPU time, and MemoryError past `memory` more bytes. Only Linux has caps."""
    if sys.platform != "linux":
        yield
        return
    import resource

    def stop(*_):
        raise OutOfTime(f"more than {seconds} s")

    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    cap = held + memory if soft == resource.RLIM_INFINITY else min(held + memory, soft)
    handler = signal.signal(signal.SIGPROF, stop)
    resource.setrlimit(resource.RLIMIT_AS, (cap, hard))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
        signal.signal(signal.SIGPROF, handler)


def ran_out_of_memory(error):
    """Whether a MemoryError lies behind `error`. Without the cap, that memory would have been taken."""
    while error is not None and not isinstance(error, MemoryError):
        error = error.__cause__ or error.__context__
    return error is not None


def check_mutants(read, data, path, *, count=NUM_MUTANTS, seconds=MAX_SECONDS, memory=MAX_BYTES):
    """Write mutants of the valid bytes `data` to `path`, and fail unless `read(path)` returns or refuses each one.

    Returns how many were "read" and how many "refused". After a failure or a crash, `path` holds the mutant.
    """
    path.write_bytes(data)
    read(path)
    outcomes = Counter()
    for seed in range(count):
        damaged, description = mutant(data, seed)
        path.write_bytes(damaged)
        place = f"{path}, seed {seed} ({description})"
        try:
            with capped(seconds, memory):
                read(path)
            outcomes["read"] += 1
        except Fem2ReluError as error:
            if ran_out_of_memory(error):
                raise AssertionError(f"{place}: needs more than {memory:,} bytes") from error
            outcomes["refused"] += 1
        except (Exception, OutOfTime, SystemExit) as error:
            raise AssertionError(f"{place}: {error!r}") from error
    return outcomes
