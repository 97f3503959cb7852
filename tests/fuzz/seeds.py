"""Writes each fuzz target's first inputs to FOLDER/TARGET/inputs. It needs tests/e2e on its path."""

import gzip
import json
import struct
import sys
import tempfile
from pathlib import Path

from corpus_writers import llmc_shard, tfrecord, write_pair, zstd_frame

FASTA = b"\xef\xbb\xbfnotes\n>sp|P1 one\r\nMKTAY iak*\n;comment\n\n>empty\n>two\nJX-.UO\n"
TEXT = "It's 42 cafés.  <mask> 中文 e\u0301 한 😀\r\n\r\nab ba, [MASK]\tabba\n".encode()
JSON_LINES = b'{"id": 7, "text": "MKT\\nAY", "more": [1.5, {"text": null}]}\n\n{"name": "\\ud83d\\ude00", "text": ""}\n'

SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
BPE = {token: i for i, token in enumerate([*SPECIAL, "a", "b", "Ġ", "Ã", "©", "ab", "Ġb", "abb", "Ã©"])}
MERGES = ["a b", "Ġ b", "ab b", "Ã ©"]
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "ab", "##b", "##a", "cafe", "##s", "中", "."]
SETTINGS = {
    "tokenizer_class": "RobertaTokenizer",
    "add_prefix_space": True,
    "do_lower_case": True,
    "split_special_tokens": False,
    "mask_token": {"content": "<mask>", "lstrip": True, "rstrip": True, "single_word": True, "normalized": True},
    "additional_special_tokens": ["42"],
}


def joined(*parts) -> bytes:
    return b"\0".join([*((part if isinstance(part, str) else json.dumps(part)).encode() for part in parts), TEXT])


def indexes() -> list[bytes]:
    documents = [[[5, 6, 7], [8]], [], [[9, 2]]]
    with tempfile.TemporaryDirectory() as folder:
        return [
            write_pair(Path(folder, "a"), documents, "u2", megatron=megatron, lazy=lazy)
            .with_suffix(".idx")
            .read_bytes()
            for megatron in (False, True)
            for lazy in (False, True)
        ]


def tokenizer_files() -> list[bytes]:
    split = {"type": "Split", "pattern": {"Regex": r"(?i:'s)| ?\p{L}+|[^\s\d]{1,3}|\s+(?!\S)"}, "behavior": "Isolated"}
    digits = {"type": "Digits", "individual_digits": True}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
    template = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
        "special_tokens": {"<s>": {"ids": [0]}},
    }
    bpe = {
        "added_tokens": [{"id": 0, "content": "<s>"}, {"id": len(BPE), "content": "ba", "special": False}],
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [digits, split, byte_level]},
        "post_processor": template,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": BPE, "merges": MERGES, "unk_token": "<unk>", "ignore_merges": True},
    }
    wordpiece = {
        "normalizer": {"type": "BertNormalizer", "lowercase": True, "strip_accents": None},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "model": {"vocab": {token: i for i, token in enumerate(PIECES)}, "max_input_chars_per_word": 10},
    }
    words = {"pre_tokenizer": {"type": "WhitespaceSplit"}, "model": {"type": "WordLevel", "vocab": BPE}}
    decoder = {"added_tokens_decoder": {"4": {"content": "<mask>", "special": True}}}
    return [joined(file, settings) for file in (bpe, wordpiece, words) for settings in ("", SETTINGS, decoder)]


def safetensors() -> list[bytes]:
    tensors = {
        "__metadata__": {"format": "pt"},
        "a": {"dtype": "F32", "shape": [2, 4], "data_offsets": [0, 32]},
        "b": {"dtype": "BF16", "shape": [12], "data_offsets": [32, 56]},
        "c": {"dtype": "I64", "shape": [], "data_offsets": [56, 64]},
    }
    header = json.dumps(tensors).encode()
    return [header, struct.pack("<Q", len(header)) + header + bytes(64)]


def hub_configs() -> list[bytes]:
    scaling = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
    shape = {"vocab_size": 33, "hidden_size": 48, "num_attention_heads": 4, "num_hidden_layers": 2, "pad_token_id": 1}
    own = {
        "bert": {"type_vocab_size": 2, "hidden_act": "relu", "layer_norm_eps": 1e-5},
        "roberta": {"max_position_embeddings": 514, "hidden_dropout_prob": 0.1},
        "esm": {"position_embedding_type": "rotary", "token_dropout": True, "mask_token_id": 32},
        "gpt2": {"n_inner": None, "n_positions": 16, "eos_token_id": [2, 3]},
        "gpt_neo": {"attention_types": [[["global", "local"], 1]], "window_size": 4},
        "llama": {"num_key_value_heads": 2, "head_dim": 8, "rope_theta": 5e5, "rope_scaling": scaling},
        "bart": {"scale_embedding": True, "decoder_start_token_id": 2, "tie_word_embeddings": False},
    }
    return [json.dumps({"model_type": family, **shape, **keys}).encode() for family, keys in own.items()]


def main() -> None:
    texts = [FASTA, TEXT, JSON_LINES]
    merges = "\n".join(["#version: 0.2", *MERGES])
    seeds = {
        "fasta": [FASTA],
        "text": [TEXT, b"MKT\nay*\n"],
        "json_lines": [JSON_LINES],
        "any_file": [*texts, *map(gzip.compress, texts), *map(zstd_frame, texts), tfrecord([1, 2]), *indexes()],
        "tfrecord": [tfrecord([1, 300, 50256]) + tfrecord([]), tfrecord([1, 300, 50256])[12:-4]],
        "index": indexes(),
        "llmc": [llmc_shard([50256, 7]), llmc_shard([128000, 7], llama=True)],
        "dictionary": [joined("ab 7\nba, 3\r\nmadeupword0000 0\n"), b"A 3\nX 2\n<mask> 0\n\0AJ x-"],
        "wordpiece": [joined("\n".join(PIECES), settings) for settings in ("", SETTINGS)],
        "merges": [joined(BPE, merges, "", ""), joined(BPE, merges, SETTINGS, {"ba": len(BPE)})],
        "tokenizer_json": tokenizer_files(),
        "safetensors": safetensors(),
        "hub_config": hub_configs(),
    }
    for target, inputs in seeds.items():
        folder = Path(sys.argv[1], target, "inputs")
        folder.mkdir(parents=True, exist_ok=True)
        for number, contents in enumerate(inputs):
            (folder / f"seed-{number}").write_bytes(contents)


if __name__ == "__main__":
    main()
