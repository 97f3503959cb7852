"""A user's folder, with a config and proteins, and the runs made in it."""

import json
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np

from program import DEVICE, STOPPED_EARLY, WRONG_INPUT, megatrain
from proteins import fasta, random_proteins

# RoBERTa has both dropouts on. Six heads split over 2 or 3 tensor ranks, and some proteins are cropped.
TINY_CONFIG = f"""\
[run]
steps = 10
device = "{DEVICE}"
precision = "fp32"

[model]
preset = "roberta-base"
layers = 2
hidden = 48
heads = 6

[data]
train = "proteins.fasta"
valid_fraction = 0.1
seq_len = 64

[batch]
sequences = 7

[optimizer]
lr = 1e-3

[schedule]
warmup_steps = 3
"""

NO_DROPOUT = ("model.dropout=0", "model.attention_dropout=0")
NO_VALIDATION = "data.valid_fraction=0"


class Workspace:
    def __init__(self, folder: Path):
        self.folder = folder
        self.config = self.write("tiny.toml", TINY_CONFIG)
        self.use_proteins(random_proteins(50))

    def write(self, name: str, contents: str | bytes) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    def use_proteins(self, proteins: Iterable[str]) -> None:
        self.proteins = list(proteins)
        self.fasta = self.write("proteins.fasta", fasta(self.proteins))

    def run(self, name: str, *settings: str) -> "Run":
        return Run(self, self.folder / name, settings)

    def snapshot(self) -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}


class Run:
    """One run folder. Its settings override the config in every command, and a command's own override those."""

    def __init__(self, workspace: Workspace, folder: Path, settings: tuple[str, ...]):
        self.workspace = workspace
        self.folder = folder
        self.arguments = (workspace.config, f"run.dir={folder}", *settings)

    def train(self, *settings: str, **launch) -> str:
        """Gives what the user is told."""
        return megatrain(*self.arguments, *settings, cwd=self.workspace.folder, **launch).stderr

    def train_until(self, step: int, *settings: str, **launch) -> str:
        return self.train(f"run.stop_at={step}", *settings, status=STOPPED_EARLY, **launch)

    def refusal(self, *settings: str, **launch) -> str:
        """Requires that training is refused as wrong input with no file harmed, and gives the message."""
        before = self.workspace.snapshot()
        message = self.train(*settings, status=WRONG_INPUT, **launch)
        after = self.workspace.snapshot()
        assert [path for path in before if after.get(path) != before[path]] == []
        return message

    def batches(self, first: int, last: int, *settings: str, **launch) -> list[dict]:
        return self._json_lines("batches", *settings, "--steps", f"{first}:{last}", **launch)

    def evaluate(self, *arguments: str, **launch) -> dict:
        (line,) = self._json_lines("eval", *arguments, **launch)
        return line

    def resolved(self) -> dict:
        return tomllib.loads((self.folder / "config.toml").read_text())

    def metric(self, name: str) -> list:
        return [value for _, value in self.series(name)]

    def series(self, name: str) -> list[tuple]:
        """(step, value) for each line of metrics.jsonl that has the name."""
        records = map(json.loads, (self.folder / "metrics.jsonl").read_text().splitlines())
        return [(record["step"], record[name]) for record in records if name in record]

    def checkpoint(self, step: int) -> Path:
        return self.folder / "checkpoints" / f"step-{step:06}.h5"

    def saved_steps(self) -> list[int]:
        return sorted(int(path.stem.removeprefix("step-")) for path in self.folder.glob("checkpoints/step-*.h5"))

    def tensors(self, step: int, group: str = "/") -> dict[str, np.ndarray]:
        return read_tensors(self.checkpoint(step), group)

    def gradient_of(self, step: int, *settings: str, **launch) -> dict[str, np.ndarray]:
        """Trains up to a step, not the last. Without momentum or clipping, Adam's first moment is the gradient."""
        self.train_until(step, "optimizer.betas=[0, 0.98]", "optimizer.clip_norm=0", *settings, **launch)
        return self.tensors(step, "optimizer/first_moment")

    def _json_lines(self, command: str, *arguments: str, **launch) -> list[dict]:
        result = megatrain(command, *self.arguments, *arguments, cwd=self.workspace.folder, **launch)
        return [json.loads(line) for line in result.stdout.splitlines()]


def read_tensors(checkpoint: Path, group: str = "/") -> dict[str, np.ndarray]:
    with h5py.File(checkpoint) as file:
        names = []
        file[group].visit(names.append)
        return {name: file[group][name][()] for name in names if isinstance(file[group][name], h5py.Dataset)}


def as_first_release(checkpoint: Path) -> None:
    """Takes keys that the first release lacked out of a masked model's saved config."""
    newer = r"^(special\.|kv_heads|head_size|embedding_dropout|activation|rotary|tied|token_|scale_|label_).*\n"
    with h5py.File(checkpoint, "r+") as file:
        text = re.sub(newer, "", file.attrs["config"].decode(), flags=re.MULTILINE).encode()
        file.attrs.create("config", text, dtype=h5py.string_dtype(length=len(text)))
