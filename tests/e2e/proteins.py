"""Made-up proteins, and the token ids that ESM's and ProtBert's published vocabularies give them."""

import random
from collections.abc import Iterable
from dataclasses import dataclass

AMINO_ACIDS = "LAGVSERTIDPKQNFYMHWC"


@dataclass(frozen=True)
class Alphabet:
    letters: str
    first_letter: int
    begin: int
    end: int
    mask: int

    def encode(self, protein: str) -> list[int]:
        return [self.first_letter + self.letters.index(letter) for letter in protein]

    def decode(self, ids: Iterable[int]) -> str:
        letter_of = dict(enumerate(self.letters, self.first_letter))
        return "".join(letter_of[token] for token in ids)


ESM = Alphabet("LAGVSERTIDPKQNFYMHWCXBUZO.-", first_letter=4, begin=0, end=2, mask=32)
PROTBERT = Alphabet("LAGVESIKRDTPNQFYMHCWXUBZO", first_letter=5, begin=2, end=3, mask=4)


def random_proteins(count: int, shortest: int = 8, longest: int = 70, seed: int = 0) -> list[str]:
    """Unequal lengths, and unequal residue frequencies for a model to learn."""
    draw = random.Random(seed)
    weights = range(len(AMINO_ACIDS), 0, -1)
    return ["".join(draw.choices(AMINO_ACIDS, weights, k=draw.randint(shortest, longest))) for _ in range(count)]


def fasta(proteins: Iterable[str]) -> str:
    return "".join(f">protein{number}\n{protein}\n" for number, protein in enumerate(proteins))


def restored(sample: dict) -> list[int]:
    """The ids that a masked line of `batches` was made from."""
    return [i if label == -100 else label for i, label in zip(sample["input"], sample["labels"], strict=True)]


def unmasked(sample: dict, alphabet: Alphabet = ESM) -> str:
    """The residues that a masked line of `batches` was made from."""
    return alphabet.decode(restored(sample)[1:-1])
