"""Times megatrain and PyTorch in turn, on the same samples and cores. docs/benchmarks.md has the method."""

import argparse
import functools
import itertools
import json
import os
import shutil
import sys
import tempfile
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from peer_processes import PeerRun, Steps, run_peer, start_server
from processes import AS_ROOT, CORES, REPOSITORY, run_together, with_gpu_memory
from workloads import HEADLINE, WIDE, WORKLOADS

GROUPS = {"headline": list(HEADLINE), "wide": list(WIDE)}
PEER_MODES = ("eager", "compiled", "per-core")
ONLY_AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
# Clipping reads the gradient. AdamW reads it, and reads and writes the master weight and two moments.
OPTIMIZER_BYTES = {"fp32": 32, "bf16": 34, "fp16": 34}
COLUMNS = ["Workload", "Precision", "Tokens/s", "A rank a core", "Limit", "Of it", "PyTorch", "As", "Ratio"]
COLUMNS += ["MiB", "PyTorch's"]


@dataclass
class Timing:
    name: str
    speed: float  # tokens a second, after the warm-up
    peak_bytes: int


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@functools.cache
def machine_rates(megatrain: Path, precision: str, device: str) -> dict[str, float]:
    command = [str(megatrain.parent / "machine_rates"), precision, "cpu" if device == "cpu" else "auto"]
    rates: dict[str, float] = json.loads(run_together([command])[0])
    say(f"A large {precision} GEMM: {rates['flops'] / 1e9:,.0f} GFLOP/s. Memory: {rates['bytes'] / 1e9:,.0f} GB/s.")
    return rates


class Comparison:
    def __init__(self, name: str, precision: str, args: argparse.Namespace, folder: Path) -> None:
        self.name, self.precision, self.args, self.folder = name, precision, args, folder
        self.workload = WORKLOADS[name]
        sequences = args.sequences or self.workload.sequences * (1 if args.device == "cpu" else 8)
        steps = args.warmup + (args.steps or self.workload.steps)
        self.command = [str(self.workload.write_config(folder, args.proteins)), f"run.steps={steps}"]
        self.command += [f"batch.sequences={sequences}", f"run.device={args.device}", f"run.precision={precision}"]
        lines = run_together([[str(args.megatrain), "batches", *self.command, "--steps", f"1:{steps}"]])[0]
        samples = map(json.loads, lines.splitlines())
        self.steps = [list(step) for _, step in itertools.groupby(samples, lambda sample: sample["step"])]
        self.timed = list(itertools.chain(*self.steps[args.warmup :]))
        self.tokens = sum(len(sample["input"]) + len(sample.get("source", [])) for sample in self.timed)
        self.modes = [mode for mode in args.modes if mode != "per-core" or 1 < CORES <= sequences]

    def timing(self, name: str, train: Callable[[], Steps]) -> Timing:
        if self.args.device == "cpu":
            seconds, peak_bytes = train()
        else:
            (seconds, _), peak_bytes = with_gpu_memory(train)
        speed = self.tokens / sum(seconds[self.args.warmup :])
        say(f"{self.name} in {self.precision}, {name}: {speed:,.0f} tokens/s, {peak_bytes / 2**20:,.0f} MiB")
        return Timing(name, speed, peak_bytes)

    def time_megatrain(self, ranks: int) -> Timing:
        return self.timing("megatrain" if ranks == 1 else f"megatrain on {ranks} ranks", lambda: self.train(ranks))

    def train(self, ranks: int) -> Steps:
        run = self.folder / "run"
        shutil.rmtree(run, ignore_errors=True)
        launcher = ["mpirun", "--oversubscribe", "-n", str(ranks)] if ranks > 1 else []
        profile = ["run.profile=true"] if self.args.profile else []
        _, peak = run_together([[*launcher, str(self.args.megatrain), *self.command, *profile]], AS_ROOT)
        self.precision = tomllib.loads((run / "config.toml").read_text())["run"]["precision"]
        if profile:
            say((run / "log.txt").read_text())
        seconds = [json.loads(line)["seconds"] for line in (run / "metrics.jsonl").read_text().splitlines()]
        return Steps(seconds, peak)

    def time_peer(self, mode: str, micro_tokens: int) -> Timing:
        processes = CORES if mode == "per-core" else 1
        run = PeerRun(
            self.workload,
            self.steps,
            self.precision,
            self.args.device,
            micro_tokens,
            compiled=mode == "compiled",
            processes=processes,
            threads=CORES // processes,
            meeting_place=self.folder / "store",
        )
        return self.timing(f"{mode}, {micro_tokens}", lambda: run_peer(run))

    def limit(self) -> float:
        """Tokens a second, if the arithmetic ran at a large GEMM's rate and the optimizer at the memory's."""
        rates = machine_rates(self.args.megatrain, self.precision, self.args.device)
        moved = OPTIMIZER_BYTES[self.precision] * self.workload.matrix_parameters * (len(self.steps) - self.args.warmup)
        flops = sum(map(self.workload.training_flops, self.timed))
        return float(self.tokens / (flops / rates["flops"] + moved / rates["bytes"]))

    def row(self) -> list[str]:
        ours, *on_ranks = map(self.time_megatrain, [1, CORES] if "per-core" in self.modes else [1])
        limit = self.limit()
        cells = [self.name, self.precision, f"{ours.speed:,.0f}", f"{on_ranks[0].speed:,.0f}" if on_ranks else ""]
        cells += [f"{limit:,.0f}", f"{ours.speed / limit:.0%}"]
        peers = [self.time_peer(mode, size) for mode in self.modes for size in self.args.peer_micro_tokens]
        best = max(peers, key=lambda peer: peer.speed, default=None)
        cells += [f"{best.speed:,.0f}", best.name, f"{ours.speed / best.speed:.2f}"] if best else ["", "", ""]
        least = min((peer.peak_bytes for peer in peers), default=None)
        return [*cells, f"{ours.peak_bytes / 2**20:,.0f}", f"{least / 2**20:,.0f}" if least else ""]


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=[*GROUPS, *WORKLOADS], default=["headline"])
    parser.add_argument("--megatrain", type=Path, default=REPOSITORY / "build" / "megatrain")
    parser.add_argument("--proteins", type=Path, default=REPOSITORY / "examples" / "data" / "proteins.fasta.gz")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", nargs="+", choices=["auto", "fp32", "bf16"], default=["auto"])
    parser.add_argument("--avx2", action="store_true", help="hold the libraries to AVX2; give an x86-64-v3 --megatrain")
    parser.add_argument("--profile", action="store_true", help="show where megatrain's steps spend their time")
    parser.add_argument("--sequences", type=int, help="in a step; default: the workload's, times 8 on a GPU")
    parser.add_argument("--warmup", type=int, help="steps that are not timed; default: 1 on a CPU and 4 on a GPU")
    parser.add_argument("--steps", type=int, help="steps that are timed; default: the workload's, and 8 on a GPU")
    parser.add_argument("--modes", nargs="*", choices=PEER_MODES, help="PyTorch's; per-core is also megatrain's")
    parser.add_argument("--peer-micro-tokens", nargs="+", type=int, help="the micro-batch sizes that PyTorch tries")
    if parser.parse_args().device == "cpu":
        parser.set_defaults(warmup=1, modes=PEER_MODES, peer_micro_tokens=[1024, 2048])
    else:
        parser.set_defaults(warmup=4, steps=8, modes=["compiled"], peer_micro_tokens=[16384])
    args = parser.parse_args()
    os.environ.update(ONLY_AVX2 if args.avx2 else {})
    if args.modes:
        say(f"The peer is {start_server()}.")
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    names = [name for choice in args.workloads for name in GROUPS.get(choice, [choice])]
    for precision, name in itertools.product(args.precision, names):
        with tempfile.TemporaryDirectory() as folder:
            print_row(Comparison(name, precision, args, Path(folder)).row())


if __name__ == "__main__":
    main()
