"""Times megatrain and PyTorch in turn, on the same proteins and cores. docs/benchmarks.md has the method."""

import argparse
import ctypes.util
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

from workloads import WORKLOADS

HERE = Path(__file__).resolve().parent
CORES = len(os.sched_getaffinity(0))
TCMALLOC = ctypes.util.find_library("tcmalloc_minimal")  # PyTorch is both faster and smaller on it
PEER_MODES = ("eager", "compiled", "per-core")


@dataclass
class Timing:
    name: str
    seconds: float  # of the steps after the warm-up
    peak_bytes: int


def run_together(commands: list[list[str]], settings: dict[str, str] | None = None) -> tuple[str, int]:
    """The first command's output, and the sum of all their peak resident memories."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        environment = os.environ | (settings or {})
        processes = [
            subprocess.Popen(
                command, stdout=output if command is commands[0] else errors, stderr=errors, env=environment
            )
            for command in commands
        ]
        peak = 0
        for process in processes:
            _, status, usage = os.wait4(process.pid, 0)
            peak += usage.ru_maxrss * 1024
            if status != 0:
                for other in processes:
                    other.kill()
                errors.seek(0)
                sys.exit(f"{process.args!r} failed:\n{errors.read()}")
        output.seek(0)
        return output.read(), peak


class Comparison:
    def __init__(self, workload: str, args: argparse.Namespace, folder: Path) -> None:
        self.workload, self.args, self.folder = workload, args, folder
        self.precision = args.precision
        self.peer_version = ""
        self.config = folder / "config.toml"
        self.config.write_text(
            f"run = {{ dir = 'run', steps = {args.warmup + args.steps}, device = '{args.device}' }}\n"
            f"model.preset = '{workload}'\n"
            f"data = {{ seq_len = {WORKLOADS[workload].seq_len}, valid_fraction = 0 }}\n"
            f"batch.sequences = {args.sequences}\n"
            "optimizer.lr = 1e-4\n"
        )
        self.command = [str(self.config), f"data.train={args.proteins}", f"run.precision={args.precision}"]
        self.samples = folder / "samples.jsonl"
        steps = f"1:{args.warmup + args.steps}"
        self.samples.write_text(run_together([[str(args.megatrain), "batches", *self.command, "--steps", steps]])[0])
        samples = map(json.loads, self.samples.read_text().splitlines())
        self.lengths = [len(sample["input"]) for sample in samples if sample["step"] > args.warmup]

    def time_megatrain(self) -> Timing:
        _, peak = run_together([[str(self.args.megatrain), *self.command]])
        self.precision = tomllib.loads((self.folder / "run" / "config.toml").read_text())["run"]["precision"]
        steps = map(json.loads, (self.folder / "run" / "metrics.jsonl").read_text().splitlines())
        return Timing("megatrain", sum(step["seconds"] for step in steps if step["step"] > self.args.warmup), peak)

    def time_peer(self, mode: str, micro_tokens: int) -> Timing:
        processes = CORES if mode == "per-core" else 1
        command = [sys.executable, str(HERE / "pytorch_peer.py"), self.workload, str(self.samples)]
        command += [f"--precision={self.precision}", f"--device={self.args.device}", f"--micro-tokens={micro_tokens}"]
        command += [f"--threads={CORES // processes}", f"--processes={processes}"]
        command += ["--compiled"] if mode == "compiled" else []
        Path(f"{self.samples}.store").unlink(missing_ok=True)  # where the last run's processes met
        settings = {"GLOO_SOCKET_IFNAME": "lo"} | ({"LD_PRELOAD": TCMALLOC} if TCMALLOC else {})
        output, peak = run_together([[*command, f"--rank={rank}"] for rank in range(processes)], settings)
        result = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
        self.peer_version = result["version"] + (", tcmalloc" if TCMALLOC else "")
        return Timing(
            f"PyTorch {mode}, {micro_tokens} tokens at once", sum(result["seconds"][self.args.warmup :]), peak
        )

    def gemm_flops_a_second(self) -> float:
        program = str(self.args.megatrain.parent / "gemm_rate")
        return 1e9 * float(run_together([[program, self.precision, "cpu" if self.args.device == "cpu" else "auto"]])[0])

    def report(self) -> None:
        ours = self.time_megatrain()
        rate = self.gemm_flops_a_second()
        least_seconds = sum(map(WORKLOADS[self.workload].training_flops, self.lengths)) / rate
        place = f"{CORES} cores" if self.args.device == "cpu" else "one GPU"
        print(f"\n{self.workload} at {WORKLOADS[self.workload].seq_len} tokens, {self.precision}, {place}")
        print(f"A large GEMM runs at {rate / 1e9:,.0f} GFLOP/s.")
        print(f"{'':42} {'tokens/s':>10} {'of GEMM':>8} {'peak host MiB':>14}")

        def show(timing: Timing) -> Timing:
            speed, share = sum(self.lengths) / timing.seconds, least_seconds / timing.seconds
            print(f"{timing.name:42} {speed:10,.0f} {share:8.0%} {timing.peak_bytes / 2**20:14,.0f}", flush=True)
            return timing

        show(ours)
        peers = [show(self.time_peer(mode, size)) for mode in self.args.modes for size in self.args.peer_micro_tokens]
        best = min(peers, key=lambda timing: timing.seconds)
        ratio, memory = best.seconds / ours.seconds, ours.peak_bytes / best.peak_bytes
        print(f"ratio {ratio:.2f} to the best of {self.peer_version}, in {memory:.2f} of its memory")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=["roberta-base", "esm2-35m"])
    parser.add_argument("--megatrain", type=Path, default=HERE.parent / "build" / "megatrain")
    parser.add_argument("--proteins", type=Path, default=HERE.parent / "examples" / "data" / "proteins.fasta.gz")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["auto", "fp32", "bf16"], default="auto")
    parser.add_argument("--sequences", type=int, help="in a step; default: 32 on a CPU and 256 on a GPU")
    parser.add_argument("--warmup", type=int, help="steps that are not timed; default: 1 on a CPU and 4 on a GPU")
    parser.add_argument("--steps", type=int, help="steps that are timed; default: 2 on a CPU and 8 on a GPU")
    parser.add_argument("--modes", nargs="+", choices=PEER_MODES, help="PyTorch's; default: all that suit the device")
    parser.add_argument("--peer-micro-tokens", nargs="+", type=int, help="the micro-batch sizes that PyTorch tries")
    if parser.parse_args().device == "cpu":
        parser.set_defaults(sequences=32, warmup=1, steps=2, modes=PEER_MODES, peer_micro_tokens=[1024, 2048])
    else:
        parser.set_defaults(sequences=256, warmup=4, steps=8, modes=["compiled"], peer_micro_tokens=[16384])
    args = parser.parse_args()
    for workload in args.workloads:
        with tempfile.TemporaryDirectory() as folder:
            Comparison(workload, args, Path(folder)).report()


if __name__ == "__main__":
    main()
