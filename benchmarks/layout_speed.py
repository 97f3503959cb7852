"""Measures what each kind of parallelism costs in speed and saves in memory. docs/benchmarks.md has the method."""

import argparse
import json
import shutil
import statistics
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from processes import AS_ROOT, CORES, REPOSITORY, run_together
from workloads import WORKLOADS

SPEED_LAYOUTS = ["zero=1", f"tensor={CORES}", f"pipeline={CORES}", f"pipeline={CORES} schedule=zero-bubble", "zero=3"]
MEMORY_LAYOUTS = [
    *((1, f"recompute={mode}") for mode in ("none", "selective", "full")),
    *((4, f"zero={stage}") for stage in range(4)),
    *((ranks, f"{kind}={ranks}") for kind in ("tensor", "pipeline") for ranks in (2, 4)),
]


@dataclass
class Measurement:
    tokens_a_second: float  # after the first step
    peak_bytes: int  # of the fullest rank


def train(program: Path, config: Path, ranks: int, layout: str, *settings: str) -> Measurement:
    folder = config.parent / "run"
    shutil.rmtree(folder, ignore_errors=True)
    launcher = ["mpirun", "--oversubscribe", "-n", str(ranks)] if ranks > 1 else []
    keys = [f"parallel.{key}" for key in layout.split()]
    _, peak = run_together([[*launcher, str(program), str(config), "run.device=cpu", *keys, *settings]], AS_ROOT)
    steps = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()][1:]
    return Measurement(sum(step["tokens"] for step in steps) / sum(step["seconds"] for step in steps), peak)


def report_speed(args: argparse.Namespace, config: Path) -> None:
    settings = ("run.steps=3", f"batch.sequences={args.sequences}", f"batch.micro_tokens={args.micro_tokens}")
    print(f"\n{CORES} ranks of one thread beside one rank of {CORES}, which runs before and after each")
    print(f"{'':34} {'tokens/s':>10} {'one rank':>10} {'kept':>6}")
    alone = [train(args.megatrain, config, 1, "", *settings).tokens_a_second]
    for layout in args.layouts:
        speed = train(args.megatrain, config, CORES, layout, *settings).tokens_a_second
        alone.append(train(args.megatrain, config, 1, "", *settings).tokens_a_second)
        beside = statistics.mean(alone[-2:])
        print(f"{layout:34} {speed:10,.0f} {beside:10,.0f} {speed / beside:6.0%}", flush=True)


def report_memory(args: argparse.Namespace, config: Path) -> None:
    # Every rank gets a full micro-batch, and a pipeline fills.
    settings = ("run.steps=2", "batch.sequences=16", f"batch.micro_tokens={args.micro_tokens}")
    print(f"\n{'Peak resident memory':34} {'ranks':>6} {'MiB a rank':>11}")
    for ranks, layout in MEMORY_LAYOUTS:
        peak = train(args.megatrain, config, ranks, layout, *settings).peak_bytes
        print(f"{layout:34} {ranks:6} {peak / 2**20:11,.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=["speed", "memory"], default=["speed", "memory"])
    parser.add_argument("--workload", choices=WORKLOADS, default="roberta-base")
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--layouts", nargs="+", default=SPEED_LAYOUTS, help="for the speed table, as [parallel] keys")
    parser.add_argument("--sequences", type=int, default=112, help="in a step of the speed table")
    parser.add_argument("--micro-tokens", type=int, default=2048)
    parser.add_argument("--megatrain", type=Path, default=REPOSITORY / "build" / "megatrain")
    parser.add_argument("--proteins", type=Path, default=REPOSITORY / "examples" / "data" / "proteins.fasta.gz")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        config = replace(WORKLOADS[args.workload], layers=args.layers).write_config(Path(folder), args.proteins)
        print(f"{args.workload} with {args.layers} layers, {args.micro_tokens} tokens a micro-batch")
        for table in args.tables:
            {"speed": report_speed, "memory": report_memory}[table](args, config)


if __name__ == "__main__":
    main()
