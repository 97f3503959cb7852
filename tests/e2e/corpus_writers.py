"""Other programs' files, written from their documented layouts."""

import struct
from collections.abc import Sequence
from itertools import accumulate, chain
from pathlib import Path

import numpy as np
from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import masked_crc32c

Ids = Sequence[int]
TYPE_CODES = {"u1": 1, "i1": 2, "i2": 3, "i4": 4, "i8": 5, "f4": 6, "u2": 8, "u4": 9, "u8": 10}


def table(values, dtype: str = "i8") -> bytes:
    return np.array(list(values), f"<{dtype}").tobytes()


def write_pair(prefix: Path, documents: Sequence[Sequence[Ids]], dtype: str, *, megatron: bool, lazy: bool) -> Path:
    """Each document is a list of sequences. fairseq has only the sequences."""
    sequences = list(chain(*documents))
    count, width = len(sequences), np.dtype(dtype).itemsize
    lengths = [len(sequence) for sequence in sequences]
    starts = list(accumulate(lengths, initial=0))
    entries = table([len(documents) + 1]) if megatron else b""
    if lazy:
        index = b"TNTIDX\0\0" + table([1, TYPE_CODES[dtype], width, count, count]) + entries
        index += table(range(count + 1)) + table(starts) + table(lengths)
    else:
        index = b"MMIDIDX\0\0" + struct.pack("<QBQ", 1, TYPE_CODES[dtype], count) + entries
        index += table(lengths, "i4") + table(width * start for start in starts[:-1])
    if megatron:
        index += table(accumulate(map(len, documents), initial=0))
    prefix.parent.mkdir(parents=True, exist_ok=True)
    Path(f"{prefix}.idx").write_bytes(index)
    Path(f"{prefix}.bin").write_bytes(table((i + (lazy and not megatron) for i in chain(*sequences)), dtype))
    return prefix


def llmc_shard(ids: Ids, llama: bool = False) -> bytes:
    header = [20240801, 7] if llama else [20240520, 1]
    return table([*header, len(ids), *[0] * 253], "i4") + table(ids, "u4" if llama else "u2")


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def tfrecord(ids: Ids, key: str = "text") -> bytes:
    def field(number: int, contents: bytes) -> bytes:
        return bytes([number << 3 | 2]) + varint(len(contents)) + contents

    example = field(1, field(1, field(1, key.encode()) + field(2, field(3, field(1, b"".join(map(varint, ids)))))))
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in (table([len(example)]), example))


def zstd_frame(contents: bytes) -> bytes:
    """RFC 8878's raw blocks, in a window of 128 KiB."""
    blocks = [contents[start : start + 2**17] for start in range(0, len(contents), 2**17)]
    headers = [
        (len(block) << 3 | (number == len(blocks) - 1)).to_bytes(3, "little") for number, block in enumerate(blocks)
    ]
    return b"\x28\xb5\x2f\xfd\x00\x38" + b"".join(chain(*zip(headers, blocks, strict=True)))
