"""Runs generate, embed and score, and makes the small models that their tests share."""

import csv
import io
import json
from pathlib import Path

import h5py
import numpy as np
import torch

from program import WRONG_INPUT, megatrain
from proteins import ESM
from transformers_model import random_model

ESM_TOKENS = ["<cls>", "<pad>", "<eos>", "<unk>", *ESM.letters, "<null_1>", "<mask>"]


def generate(*arguments, **launch) -> list[dict]:
    return [json.loads(line) for line in megatrain("generate", *arguments, "--json", **launch).stdout.splitlines()]


def embed(model: Path, source: Path, *options: str, **launch) -> dict[str, np.ndarray]:
    output = source.parent / "embeddings.h5"
    megatrain("embed", model, source, "--output", output, *options, **launch)
    with h5py.File(output) as file:
        return {name: file[name][()] for name in file}


def table_of(text: str) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(text), delimiter="\t"))


def score(*arguments, **launch) -> list[dict[str, str]]:
    return table_of(megatrain("score", *arguments, **launch).stdout)


def column(table: list[dict[str, str]], name: str) -> list[float]:
    return [float(row[name]) for row in table]


def refusal(*arguments, **launch) -> str:
    result = megatrain(*arguments, status=WRONG_INPUT, **launch)
    assert result.stdout == ""
    return result.stderr


def saved_model(folder: Path, family: str, **changes):
    """Its layers outweigh its token table, so that it does not just repeat its input."""
    model = random_model(family, **changes).eval()
    for name, parameter in model.named_parameters():
        if parameter.ndim == 2 and parameter.shape[0] != model.config.vocab_size:
            parameter.data *= 6 if family == "bart" and "proj" not in name else 2.5
    model.save_pretrained(folder)
    return model


def saved_protein_model(folder: Path, family: str, context: int):
    ids = {"vocab_size": len(ESM_TOKENS), "bos_token_id": ESM.begin, "eos_token_id": ESM.end, "pad_token_id": 1}
    # ESM's count includes two unused rows.
    own = {"mask_token_id": ESM.mask, "max_position_embeddings": context + 2} if family == "esm" else {}
    model = saved_model(folder, family, **{"max_position_embeddings": context} | ids | own)
    (folder / "vocab.txt").write_text("\n".join(ESM_TOKENS))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "EsmTokenizer"}')
    return model


@torch.no_grad()
def log_probabilities(model, ids: list[int], source: list[int] | None = None) -> torch.Tensor:
    inputs = {"input_ids": ids} if source is None else {"input_ids": source, "decoder_input_ids": ids}
    return model(**{name: torch.tensor([row]) for name, row in inputs.items()}).logits[0].double().log_softmax(-1)


def log_likelihood(model, ids: list[int], source: list[int] | None = None) -> float:
    """Of each token but the first."""
    return log_probabilities(model, ids[:-1], source)[range(len(ids) - 1), ids[1:]].sum().item()


def with_mask(model, ids: list[int], place: int, mask: int = ESM.mask) -> torch.Tensor:
    return log_probabilities(model, [*ids[:place], mask, *ids[place + 1 :]])[place]


def pseudo_log_likelihood(model, ids: list[int], mask: int = ESM.mask) -> float:
    """Of each token but the two at the ends."""
    return sum(with_mask(model, ids, place, mask)[ids[place]].item() for place in range(1, len(ids) - 1))


@torch.no_grad()
def hidden_states(model, ids: list[int], layer: int = -1) -> np.ndarray:
    body = model.get_encoder() if model.config.is_encoder_decoder else model.base_model
    return body(input_ids=torch.tensor([ids]), output_hidden_states=True).hidden_states[layer][0].numpy()


def continuation(model, ids: list[int], **settings) -> list[int]:
    """What Transformers' generate adds."""
    prompt = torch.tensor([ids])
    output = model.generate(prompt, attention_mask=torch.ones_like(prompt), **{"do_sample": False} | settings)
    return output[0, 1 if model.config.is_encoder_decoder else len(ids) :].tolist()
