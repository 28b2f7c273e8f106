"""Work on many cells or points goes in batches that fit the processor's cache, which also bounds the memory."""

from collections.abc import Iterator

_NUMBERS = 2**17


def batches(count: int, width: int) -> Iterator[slice]:
    """Slices of range(count), for items that take `width` numbers each."""
    size = max(_NUMBERS // width, 16)
    return (slice(start, start + size) for start in range(0, count, size))
