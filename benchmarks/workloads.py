"""The models that the benchmarks train, and the data that each trains on."""

import json
import random
import string
from dataclasses import dataclass
from pathlib import Path

Sample = dict[str, list[int]]  # a line of `megatrain batches`
NO_LABEL = -100
LOCAL_WINDOW = 256  # of GPT-Neo's odd layers


@dataclass(frozen=True)
class Workload:
    preset: str
    family: str  # as Transformers names it
    layers: int
    hidden: int
    heads: int
    seq_len: int
    vocab: int = 33
    sequences: int = 32  # in a step on a CPU
    steps: int = 2  # that are timed on a CPU
    ffn_width: int | None = None
    heads_a_group: int = 1  # that share a key and a value

    @property
    def masked(self) -> bool:
        return self.family in ("roberta", "esm")

    @property
    def ffn(self) -> int:
        return self.ffn_width or 4 * self.hidden

    @property
    def kv_heads(self) -> int:
        return self.heads // self.heads_a_group

    @property
    def feed_forward_outputs(self) -> int:
        return (3 if self.family == "llama" else 2) * self.ffn

    @property
    def layer_outputs(self) -> int:
        """A layer's weights over `hidden`. For pairs it is the mean of the encoder's and the decoder's."""
        attention = 2 * (self.hidden + self.hidden // self.heads_a_group)
        return attention + self.feed_forward_outputs + (attention // 2 if self.family == "bart" else 0)

    @property
    def matrix_parameters(self) -> int:
        stacks, tables = (2 if self.family == "bart" else 1), (2 if self.family == "llama" else 1)
        return self.hidden * (stacks * self.layers * self.layer_outputs + tables * self.vocab)

    def visible_keys(self, rows: int, layer: int) -> int:
        """Summed over a sample's queries."""
        if self.masked:
            return rows * rows
        window = min(LOCAL_WINDOW, rows) if self.family == "gpt_neo" and layer % 2 else rows
        return window * (window + 1) // 2 + (rows - window) * window

    def training_flops(self, sample: Sample) -> int:
        """The GEMM and attention arithmetic of one sample's forward and backward passes. Nothing is recomputed, and
        only targets go on past the last attention."""
        rows, source = len(sample["input"]), len(sample.get("source", []))
        targets = sum(label != NO_LABEL for label in sample["labels"])
        outputs = self.layers * (rows + source) * self.layer_outputs - (rows - targets) * self.feed_forward_outputs
        outputs += targets * (self.vocab + (self.hidden if self.masked else 0))
        pairs = sum(self.visible_keys(rows, layer) + source * (source + rows) for layer in range(self.layers))
        return 6 * self.hidden * (outputs + 2 * pairs)

    def write_config(self, folder: Path, proteins: Path) -> Path:
        """Text is random letters, a byte a token, and the model has its real vocabulary all the same."""
        letters = random.Random(1)

        def write_lines(name: str, count: int, shortest: int, longest: int) -> str:
            lengths = (letters.randint(shortest, longest) for _ in range(count))
            (folder / name).write_text(
                "".join("".join(letters.choices(string.ascii_letters, k=n)) + "\n" for n in lengths)
            )
            return json.dumps(name)

        if self.masked:
            data = f"train = {json.dumps(str(proteins.resolve()), ensure_ascii=False)}"
        elif self.family == "bart":  # with their two special tokens, 16 to 128
            source, target = (write_lines(name, 4096, 14, self.seq_len - 2) for name in ("source.txt", "target.txt"))
            data = f"train = {{ source = {source}, target = {target} }}\ntokenizer = 'bytes'"
        else:
            data = f"train = {write_lines('text.txt', 1000, 500, 1500)}\ntokenizer = 'bytes'\nisolate_documents = false"
        config = folder / "config.toml"
        config.write_text(
            "run.dir = 'run'\noptimizer.lr = 1e-4\n"
            f"[model]\npreset = '{self.preset}'\nlayers = {self.layers}\nhidden = {self.hidden}\n"
            f"heads = {self.heads}\nkv_heads = {self.kv_heads}\nffn = {self.ffn}\nvocab = {self.vocab}\n"
            f"[data]\n{data}\nseq_len = {self.seq_len}\nvalid_fraction = 0\n"
        )
        return config


HEADLINE = {  # whole models, and about 10,000 tokens a step
    "roberta-base": Workload("roberta-base", "roberta", 12, 768, 12, 512),
    "esm2-35m": Workload("esm2-35m", "esm", 12, 480, 20, 1024),
    "gpt2": Workload("gpt2", "gpt2", 12, 768, 12, 1024, vocab=50257, sequences=8),
    "bart": Workload("bart-base", "bart", 6, 512, 8, 128, vocab=32768, sequences=96),
}
WIDE = {  # other shapes, with few enough layers and samples for a step to take about a second
    "esm2-8m": Workload("esm2-8m", "esm", 6, 320, 20, 1024, sequences=10),
    "esm2-150m": Workload("esm2-150m", "esm", 4, 640, 20, 1024, sequences=8),
    "llama": Workload("llama3-8b", "llama", 3, 512, 8, 1024, vocab=4096, sequences=4, ffn_width=1408, heads_a_group=4),
    "gpt-neo": Workload("gpt-neo-1.3b", "gpt_neo", 2, 640, 5, 2048, vocab=2048, sequences=2),
    "long": Workload("llama3-8b", "llama", 2, 128, 2, 8192, vocab=2048, sequences=2),
    "peptides": Workload("esm2-35m", "esm", 4, 480, 20, 32, sequences=128),
    "batch-of-one": Workload("roberta-base", "roberta", 4, 768, 12, 512, sequences=1, steps=8),
    "odd": Workload("gpt2", "gpt2", 3, 481, 13, 333, vocab=5003, sequences=10, ffn_width=1999),
}
FOR_GPUS = {
    "esm2-650m": Workload("esm2-650m", "esm", 33, 1280, 20, 1024),
    "gpt2-xl": Workload("gpt2-xl", "gpt2", 48, 1600, 25, 1024, vocab=50257, sequences=8),
}
WORKLOADS = HEADLINE | WIDE | FOR_GPUS
