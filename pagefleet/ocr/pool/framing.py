"""Messages between the pool and its processes: a length, then a pickle."""

import pickle
import struct

HEADER = struct.Struct("!Q")


def frame(message: object) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return HEADER.pack(len(data)) + data
