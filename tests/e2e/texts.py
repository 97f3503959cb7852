"""Texts on which tokenizers tend to differ."""

import random
import unicodedata

SAMPLES = [
    "",
    " ",
    "Hello, world! It's 12345.678 o'clock; they'll say I'M done, WE'VE 'really' won't.",
    "  two  spaces,\ttabs\t\t and\r\nline ends \n\n \n  at the end   ",
    "no\u00a0break\u2003em\u3000wide\u200bzero\u180evowel\u0085next\u2028line\ufeffmark\x00\x04\x1c\x7f\ufffd",
    "👩‍👩‍👧‍👦 🏳️‍🌈 👍🏽👍🏽 🇯🇵 ❤️ 🫠!",
    "日本語のテキスト、漢字とカタカナ。中文字符𠮷 한국어 \u1112\u1161\u11ab\uac00\u11a7",
    "café cafe\u0301 Å A\u030a \u212b q\u0323\u0307 q\u0307\u0323 Z\u0351\u036b\u0343a\u0363\u0321lgo",
    "\u0130STANBUL Straße \u1e9e ΟΔΥΣΣΕΥΣ ǅ ﬁ Привет مَرْحَبًا नमस्ते สวัสดี ½ ² Ⅷ ٣٤",
    "def f(x):\n    return {'a_b': x**2}  # $5+^`|~\n",
    "a<|endoftext|>b <s> x </s>  <mask> <mask><pad> [MASK] [mask]x[SEP] <unk <|endoftext",
    "unaffable " + "a" * 100 + " " + "a" * 101 + " " + "abcdefghij" * 30 + "=" * 70,
]

# `tokenizers` classes characters by several versions of Unicode. These agree on whatever has not changed since 3.2.
STABLE = [
    letter
    for letter in map(chr, [*range(0x3500), *range(0xAB00, 0xAD00), *range(0xF8F0, 0x10500), *range(0x1D100, 0x1D800)])
    if unicodedata.ucd_3_2_0.category(letter) == unicodedata.category(letter) != "Cn"
]
PIECES = [*"  \n\r\t'.,_1aeT", "'s", "'LL", "the", "ing", "123", "\u0301", "\u0323", "\u00a0", "😀", "中", "<mask>"]


def random_texts(count: int, pieces: tuple[str, ...] = (), seed: int = 1) -> list[str]:
    draw = random.Random(seed)
    pools = [PIECES, PIECES, STABLE, pieces or PIECES]
    return ["".join(draw.choice(draw.choice(pools)) for _ in range(draw.randrange(40))) for _ in range(count)]
