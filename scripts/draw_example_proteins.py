#!/usr/bin/env python3
"""Draws examples/data/proteins.fasta.gz from DB.fasta.gz in Debian's mmseqs2-examples package.

apt-get download mmseqs2-examples && dpkg -x mmseqs2-examples_*.deb package
scripts/draw_example_proteins.py package/usr/share/doc/mmseqs2/example-data/DB.fasta.gz
"""

import argparse
import gzip
import hashlib
from pathlib import Path

RESIDUES = 1_450_000  # which compress to under 1 MB
OUTPUT = Path(__file__).parent.parent / "examples" / "data" / "proteins.fasta.gz"


def read_proteins(path: Path) -> dict[str, str]:
    """Each distinct sequence, with the UniProt name of its first record."""
    proteins: dict[str, str] = {}
    for record in ("\n" + gzip.decompress(path.read_bytes()).decode()).split("\n>")[1:]:
        header, *lines = record.splitlines()
        proteins.setdefault("".join(lines), header.split()[0])
    return proteins


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    proteins = read_proteins(parser.parse_args().source)

    records, residues = [], 0
    for sequence in sorted(proteins, key=lambda text: hashlib.sha256(text.encode()).digest()):
        if residues >= RESIDUES:
            break
        records.append(f">{proteins[sequence]}\n{sequence}\n")
        residues += len(sequence)
    OUTPUT.write_bytes(gzip.compress("".join(records).encode(), mtime=0))
    print(f"{OUTPUT}: {len(records)} proteins, {residues} residues, {OUTPUT.stat().st_size} bytes")


if __name__ == "__main__":
    main()
