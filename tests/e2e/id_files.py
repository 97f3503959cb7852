"""Small corpora of ids."""

import random
import struct
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np

from corpus_writers import write_pair
from workspace import Workspace

Documents = Sequence[Sequence[int]]
UINT16 = 8
VOCAB, END = 61, 2  # of use_ids, and of the small models that read it


def random_documents(count: int, words: range, end: int, longest: int = 30, seed: int = 0) -> list[list[int]]:
    generator = random.Random(seed)
    return [[*generator.choices(words, k=generator.randint(3, longest)), end] for _ in range(count)]


def write_indexed(prefix: Path, documents: Documents, megatron: bool = True) -> Path:
    """An MMIDIDX pair, as Megatron or fairseq writes it."""
    return write_pair(prefix, [[document] for document in documents], "u2", megatron=megatron, lazy=False)


def write_dictionary(path: Path, words: Sequence[str]) -> None:
    path.write_text("".join(f"{word} 1\n" for word in words))


def write_sparse(prefix: Path, empty_documents: int, lengths: Sequence[int], ids: dict[int, Sequence[int]]) -> Path:
    """A Megatron corpus that takes no room: empty documents, then some of zeros, with `ids` at their offsets."""
    count = len(lengths)
    with Path(f"{prefix}.idx").open("wb") as index:
        index.write(b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, UINT16, count, empty_documents + count + 1))
        index.write(np.array(lengths, "<i4").tobytes() + (2 * (np.cumsum(lengths) - lengths)).astype("<i8").tobytes())
        index.seek(8 * empty_documents, 1)
        index.write(np.arange(count + 1, dtype="<i8").tobytes())
    with Path(f"{prefix}.bin").open("wb") as stream:
        stream.truncate(2 * sum(lengths))
        for offset, run in ids.items():
            stream.seek(2 * offset)
            stream.write(np.array(run, "<u2").tobytes())
    return prefix


def documents_in(path: Path) -> list[list[int]]:
    """Of a prepared corpus, read as the manual describes it."""
    with h5py.File(path) as file:
        tokens = file["tokens"][()]
        return [tokens[first:end].tolist() for first, end in pairwise(file["offsets"][()])]


def use_ids(workspace: Workspace, seq2seq: bool = False) -> str:
    """Writes a corpus that has no tokenizer, and gives the setting that names it."""
    sides = [random_documents(50, range(4, VOCAB - 1), END, seed=seed) for seed in (0, 1)]
    source, target = (write_indexed(workspace.folder / f"ids{i}", side) for i, side in enumerate(sides))
    return f'data.train={{source = "{source}", target = "{target}"}}' if seq2seq else f"data.train={target}"
