"""The fuzzer finds what it is there to find."""

import sys

import pytest
from mutations import check_mutants, mutant

from fem2relu.errors import FileError, LimitError

VALID = b"3\n0.0 0.0\n1.0 0.0\n0.0 1.0\n"


def refuse():
    raise FileError("damaged")


def crash():
    raise IndexError


def hang():
    while True:
        pass


def take_memory():
    try:
        bytearray(1 << 31)
    except MemoryError as error:
        raise LimitError("too large") from error


def parser_that_would(fail):
    return lambda path: path.read_bytes() == VALID or fail()


def test_a_seed_fixes_the_mutant():
    assert mutant(VALID, 7) == mutant(VALID, 7)
    assert len({mutant(VALID, seed)[0] for seed in range(50)}) > 30


def test_refusals_pass(tmp_path):
    assert check_mutants(parser_that_would(refuse), VALID, tmp_path / "file", count=10)["refused"] > 5


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the caps")
@pytest.mark.parametrize(("fail", "words"), [(crash, "IndexError"), (hang, "OutOfTime"), (take_memory, "needs more")])
def test_anything_else_fails_and_names_the_seed(tmp_path, fail, words):
    with pytest.raises(AssertionError, match=rf"seed \d+ \(.+\): {words}"):
        check_mutants(parser_that_would(fail), VALID, tmp_path / "file", count=10, seconds=0.05)
