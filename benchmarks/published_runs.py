"""Other trainers' published runs, as configs for `megatrain plan`. docs/scaling.md has their sources."""

import csv
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).resolve().parent / "published"
MACHINE_FILES = {
    ("dgx2", "V100"): "dgx2.toml",
    ("jean_zay", "V100"): "jean-zay-v100.toml",
    ("jean_zay", "A100"): "jean-zay-a100.toml",
}


@dataclass(frozen=True)
class PublishedRun:
    source: str
    description: str
    ranks: int
    machine: str
    config: str
    seconds: float  # of a step

    def plan_arguments(self, folder: Path) -> list[str]:
        path = folder / "published.toml"
        path.write_text(self.config)
        return ["plan", str(path), f"--ranks={self.ranks}", f"--machine={self.machine}", "--json"]


def step_seconds(row: dict[str, str]) -> float:
    """The hardware's TFLOP/s count the recomputed forward pass, and the model's do not."""
    if row["metric"] == "step_seconds":
        return float(row["value"])
    batch, length, layers, hidden, vocab = (
        int(row[name]) for name in ("global_batch", "seq_len", "layers", "hidden", "vocab")
    )
    passes = 4 if row["metric"] == "hardware_tflops_per_gpu" else 3
    a_token = passes * layers * hidden * (24 * hidden + 4 * length) + 6 * hidden * vocab
    return batch * length * a_token / (int(row["gpus"]) * float(row["value"]) * 1e12)


def config_of(row: dict[str, str]) -> str:
    """What a source does not state takes megatrain's default."""
    chunks = int(row["virtual_stages"] or 1)
    settings = {
        "run.steps": 1,
        "run.precision": row["precision"] or "auto",
        "model.preset": "megatron-gpt",
        **{f"model.{name}": int(row[name]) for name in ("layers", "hidden", "heads", "vocab")},
        "data.train": "synthetic",
        "data.seq_len": int(row["seq_len"]),
        "batch.sequences": int(row["global_batch"]),
        "parallel.tensor": int(row["tensor"]),
        "parallel.pipeline": int(row["pipeline"]),
        "parallel.schedule": "interleaved" if chunks > 1 else "1f1b",
        "parallel.chunks": chunks,
        "parallel.zero": int(row["zero"] or 1),
        "parallel.recompute": row["recompute"].removesuffix("+sp") or "none",
    }
    if row["micro_batch"]:
        settings["batch.micro_tokens"] = int(row["micro_batch"]) * int(row["seq_len"])
    if row["source"] == "llmc2024":  # it has no dropout
        settings |= {"model.dropout": 0, "model.attention_dropout": 0}
    return "".join(f"{key} = {value!r}\n" for key, value in settings.items())


def published_runs() -> list[PublishedRun]:
    runs = []
    for row in csv.DictReader((FOLDER / "runs.csv").read_text().splitlines()):
        if row["metric"] in ("memory_gb", "tflops_per_gpu_unspecified"):  # neither gives a time
            continue
        gpu = row["gpu"].split("-")[0]
        file = MACHINE_FILES.get((row["machine"], gpu))
        grid = f"{row['tensor']} x {row['pipeline']} x {row['data']}"
        description = f"{row['layers']} x {row['hidden']} | {gpu} | {grid} | {row['recompute'].removesuffix('+sp')}"
        machine = str(FOLDER / file) if file else f"dgx-{gpu.lower()}"
        runs.append(
            PublishedRun(row["source"], description, int(row["gpus"]), machine, config_of(row), step_seconds(row))
        )
    return runs
