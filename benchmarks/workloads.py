"""The models that the benchmarks train, and the data that each trains on."""

import json
import random
import string
from dataclasses import dataclass
from pathlib import Path

Sample = dict[str, list[int]]  # a line of `megatrain batches`


@dataclass(frozen=True)
class Workload:
    preset: str
    family: str  # as Transformers names it
    layers: int
    hidden: int
    heads: int
    seq_len: int
    vocab: int = 33
    sequences: int = 32  # in a step on a CPU, for about 10,000 tokens

    @property
    def masked(self) -> bool:
        return self.family in ("roberta", "esm")

    def training_flops(self, sample: Sample) -> int:
        """The GEMM and attention arithmetic of one sample's forward and backward passes, with nothing recomputed."""
        rows, source = len(sample["input"]), len(sample.get("source", []))
        widths = 12 * (rows + source) + (2 * (rows + source) if source else 0)
        pairs = (rows * rows if self.masked else rows * (rows + 1) // 2) + source * (source + rows)
        head = 0 if self.masked else rows * self.vocab
        return 6 * self.hidden * (self.layers * (widths * self.hidden + 2 * pairs) + head)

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
            f"heads = {self.heads}\nvocab = {self.vocab}\n"
            f"[data]\n{data}\nseq_len = {self.seq_len}\nvalid_fraction = 0\n"
        )
        return config


WORKLOADS = {
    "roberta-base": Workload("roberta-base", "roberta", 12, 768, 12, 512),
    "esm2-8m": Workload("esm2-8m", "esm", 6, 320, 20, 1024),
    "esm2-35m": Workload("esm2-35m", "esm", 12, 480, 20, 1024),
    "esm2-150m": Workload("esm2-150m", "esm", 30, 640, 20, 1024),
    "esm2-650m": Workload("esm2-650m", "esm", 33, 1280, 20, 1024),
    "gpt2": Workload("gpt2", "gpt2", 12, 768, 12, 1024, vocab=50257, sequences=8),
    "gpt2-xl": Workload("gpt2-xl", "gpt2", 48, 1600, 25, 1024, vocab=50257, sequences=8),
    "bart": Workload("bart-base", "bart", 6, 512, 8, 128, vocab=32768, sequences=96),
}
