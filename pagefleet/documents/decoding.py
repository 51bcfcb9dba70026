"""Telling a decoder that ran out of memory from one that met a damaged image."""

import contextlib
import mmap
from collections.abc import Iterator

EXPANDS_HUGELY = "takes far more memory or time to open than a scan does. Print it to a new PDF, or scale it down."
# The most that a decoder was measured to use is 19 bytes, for colour JPEG 2000. The rest is for an alpha channel.
_MAX_BYTES_PER_PIXEL = 28


def has_room_to_decode(pixels: int) -> bool:
    """Whether any decoder would stay within the memory limit. The memory is only reserved, and never touched."""
    try:
        mmap.mmap(-1, max(1, pixels) * _MAX_BYTES_PER_PIXEL, flags=mmap.MAP_PRIVATE).close()
    except (OSError, OverflowError):
        return False
    return True


@contextlib.contextmanager
def decoding(pixels: int) -> Iterator[None]:
    """A decoder that cannot allocate reports a damaged image, so near the memory limit this raises MemoryError."""
    try:
        yield
    except Exception as error:
        if has_room_to_decode(pixels):
            raise
        raise MemoryError from error
