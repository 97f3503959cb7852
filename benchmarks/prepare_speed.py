"""Times `megatrain prepare` on FASTA, gzip and BPE, beside zlib and `tokenizers`. docs/corpora.md has the method."""

import argparse
import gzip
import importlib.metadata
import itertools
import json
import os
import sys
import tempfile
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

import h5py
import huggingface_hub
import numpy as np
from tokenizers import Tokenizer

from processes import CORES, REPOSITORY
from timing import time_command

MB = 10**6
DOCUMENT_CHARACTERS = 4000


@dataclass
class Input:
    """A file that is `piece` over and over."""

    name: str
    piece: bytes
    plain_bytes: int  # of the piece, decompressed
    options: tuple[str, ...] = ()


def prepare(program: Path, source: Input, copies: int, output: Path) -> float:
    """The whole command's seconds, with the input in the page cache."""
    output.unlink(missing_ok=True)
    path = output.with_name("input")
    with path.open("wb") as file:
        file.writelines(itertools.repeat(source.piece, copies))
        file.flush()
        os.fsync(file.fileno())
    command: list[str | Path] = [program, "prepare", path, *source.options, "--output", output]
    return time_command(command, memory=copies * source.plain_bytes * 3 // 2).seconds


def measure(args: argparse.Namespace, source: Input, output: Path) -> float:
    """Prints a tenth of the input and then all of it, which stays in `output`, and gives that one's MB/s."""
    tenth = max(round(args.megabytes * MB / 10 / source.plain_bytes), 1)
    short, seconds = (prepare(args.megatrain, source, copies, output) for copies in (tenth, 10 * tenth))
    megabytes = 10 * tenth * source.plain_bytes / MB
    rate = megabytes / seconds
    print(f"{source.name:6} {megabytes:8,.0f} {seconds:8.2f} {rate:8,.0f} {seconds / short:16.1f}", flush=True)
    return rate


def inflate_rate(source: Input, megabytes: float) -> float:
    copies = max(round(megabytes * MB / source.plain_bytes), 1)
    start = time.perf_counter()
    for _ in range(copies):
        zlib.decompress(source.piece, wbits=31, bufsize=source.plain_bytes)
    return copies * source.plain_bytes / MB / (time.perf_counter() - start)


def documents_of(characters: int) -> list[str]:
    """Code and English that every test environment has: Transformers' sources."""
    folder = Path(str(importlib.metadata.distribution("transformers").locate_file("transformers")))
    texts = (path.read_text(encoding="utf-8") for path in sorted(folder.rglob("*.py")))
    parts = (text[at : at + DOCUMENT_CHARACTERS] for text in texts for at in range(0, len(text), DOCUMENT_CHARACTERS))
    return list(itertools.islice(parts, max(characters // DOCUMENT_CHARACTERS, 1)))


def peer_seconds(tokenizer: Tokenizer, documents: list[str], ours: Path) -> float:
    """Exits unless the corpus `ours` starts with the same ids."""
    start = time.perf_counter()
    encodings = tokenizer.encode_batch_fast(documents, add_special_tokens=False)
    seconds = time.perf_counter() - start
    ids = [encoding.ids for encoding in encodings]
    offsets = np.cumsum([0, *map(len, ids)])
    with h5py.File(ours) as file:
        same_lengths = np.array_equal(file["offsets"][: len(offsets)], offsets)
        if not same_lengths or not np.array_equal(file["tokens"][: offsets[-1]], np.concatenate(ids)):
            sys.exit("The ids differ from those of tokenizers.")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=1000, help="of each input, decompressed")
    parser.add_argument("--tokenizer", default="distilbert/distilgpt2", help="a model on the Hugging Face Hub")
    parser.add_argument("--folder", type=Path, help="for the files, which take up to three times the input")
    parser.add_argument("--megatrain", type=Path, default=REPOSITORY / "build" / "megatrain")
    parser.add_argument("--proteins", type=Path, default=REPOSITORY / "examples" / "data" / "proteins.fasta.gz")
    args = parser.parse_args()

    tokenizer_file = huggingface_hub.hf_hub_download(args.tokenizer, "tokenizer.json")
    piece_bytes = round(args.megabytes * MB / 40)
    fasta = gzip.decompress(args.proteins.read_bytes())
    fasta = fasta[: fasta.find(b"\n>", piece_bytes) + 1] or fasta
    compressed = Input("gzip", gzip.compress(fasta, 6), len(fasta))
    documents = documents_of(piece_bytes)
    lines = "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in documents).encode()

    print(f"{CORES} cores\n{'':6} {'MB':>8} {'seconds':>8} {'MB/s':>8} {'x a tenth of it':>16}")
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        output = Path(folder, "corpus.h5")
        measure(args, Input("FASTA", fasta, len(fasta)), output)
        gzip_rate = measure(args, compressed, output)
        zlib_rate = inflate_rate(compressed, args.megabytes)
        bpe_rate = measure(args, Input("BPE", lines, len(lines), ("--tokenizer", tokenizer_file)), output)
        peer_rate = len(lines) / MB / peer_seconds(Tokenizer.from_file(tokenizer_file), documents, output)
    print(f"\ngzip: {gzip_rate / zlib_rate:.0%} of zlib's bare inflate, at {zlib_rate:,.0f} MB/s")
    print(
        f"BPE: {bpe_rate / peer_rate:.1f} times tokenizers, at {peer_rate:.1f} MB/s on the first "
        f"{len(lines) / MB:.1f} MB, with the same ids"
    )


if __name__ == "__main__":
    main()
