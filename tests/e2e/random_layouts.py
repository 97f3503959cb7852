"""Draws runs and layouts for the property test."""

import random
from typing import NamedTuple

from workspace import Workspace

DROPOUT = ("model.dropout=0.1", "model.attention_dropout=0.1")
PAIRS = ('data.train={source = "pairs.in", target = "pairs.out"}', "data.tokenizer=bytes", "data.seq_len=32")

MODELS = {
    "roberta": (),
    "esm": ("model.preset=esm2-8m",),
    "gpt2": ("model.preset=gpt2",),
    "neo": ("model.preset=gpt-neo-1.3b", "model.window=9", "data.samples=windows"),
    "llama": ("model.preset=llama3-8b",),
    "bart": ("model.preset=bart-base", *PAIRS),
}


class Layout(NamedTuple):
    ranks: int
    keys: tuple[str, ...]


def write_pairs(workspace: Workspace) -> None:
    """The files that PAIRS names. Their two sides have unrelated lengths."""
    draw = random.Random(0)
    for name in ("pairs.in", "pairs.out"):
        workspace.write(name, "".join("".join(draw.choices("abcdef", k=draw.randint(1, 30))) + "\n" for _ in range(60)))


def divisors(number: int) -> list[int]:
    return [divisor for divisor in range(1, number + 1) if number % divisor == 0]


def draw_run(draw: random.Random) -> tuple[tuple[str, ...], int]:
    """Gives the settings, and the heads that tensor ranks must divide."""
    kind = draw.choice([*MODELS, "bart"])
    heads = shared_heads = draw.choice([4, 6, 12])
    settings = [*MODELS[kind], *DROPOUT, f"model.heads={heads}", f"model.layers={draw.randint(1, 5)}"]
    if kind == "llama":
        shared_heads = heads // 2
        settings.append(f"model.kv_heads={shared_heads}")
    if kind == "bart":
        settings.append(f"model.encoder_layers={draw.randint(1, 3)}")
    settings += [
        f"model.ffn={draw.randint(40, 100)}",
        f"model.tied={draw.choice(['true', 'true', 'false'])}",
        f"batch.sequences={draw.choice([1, 2, 3, 5, 8, 13, 24])}",
        f"run.seed={draw.randrange(1000)}",
    ]
    return tuple(settings), shared_heads


def draw_layout(draw: random.Random, heads: int) -> Layout:
    ranks = draw.choice([1, 2, 2, 3, 4, 4, 4, 5, 6, 6, 8, 8, draw.randint(9, 15), 16])
    tensor = draw.choice([size for size in divisors(ranks) if heads % size == 0])
    pipeline = draw.choice(divisors(ranks // tensor))
    schedule = draw.choice(["1f1b", "interleaved", "zero-bubble"])
    parallel = {
        "tensor": tensor,
        "pipeline": pipeline,
        "schedule": schedule,
        "chunks": {"1f1b": 1, "interleaved": draw.randint(2, 3), "zero-bubble": draw.randint(1, 2)}[schedule],
        "zero": draw.randint(0, 3),
        "zero_shards": draw.choice([0, draw.choice(divisors(ranks // tensor // pipeline))]),
        "recompute": draw.choice(["none", "selective", "full"]),
        "offload": draw.choice(["false", "false", "true"]),
    }
    keys = [f"parallel.{key}={value}" for key, value in parallel.items()]
    return Layout(ranks, (*keys, *draw.choice([[], [f"batch.micro_tokens={draw.randint(64, 300)}"]])))
