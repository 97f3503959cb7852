"""Times megatrain and PyTorch in turn, on the same samples and cores. docs/benchmarks.md has the method."""

import argparse
import ctypes.util
import json
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

from processes import CORES, REPOSITORY, run_together
from workloads import WORKLOADS

HERE = Path(__file__).resolve().parent
TCMALLOC = ctypes.util.find_library("tcmalloc_minimal")  # PyTorch is both faster and smaller on it
PEER_MODES = ("eager", "compiled", "per-core")


@dataclass
class Timing:
    name: str
    seconds: float  # of the steps after the warm-up
    peak_bytes: int


class Comparison:
    def __init__(self, workload: str, args: argparse.Namespace, folder: Path) -> None:
        self.workload, self.args, self.folder = workload, args, folder
        self.precision = args.precision
        self.peer_version = ""
        sequences = args.sequences or WORKLOADS[workload].sequences * (1 if args.device == "cpu" else 8)
        self.command = [str(WORKLOADS[workload].write_config(folder, args.proteins))]
        self.command += [f"run.steps={args.warmup + args.steps}", f"batch.sequences={sequences}"]
        self.command += [f"run.device={args.device}", f"run.precision={args.precision}"]
        self.samples = folder / "samples.jsonl"
        steps = f"1:{args.warmup + args.steps}"
        self.samples.write_text(run_together([[str(args.megatrain), "batches", *self.command, "--steps", steps]])[0])
        samples = map(json.loads, self.samples.read_text().splitlines())
        self.timed = [sample for sample in samples if sample["step"] > args.warmup]
        self.tokens = sum(len(sample["input"]) + len(sample.get("source", [])) for sample in self.timed)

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
        least_seconds = sum(map(WORKLOADS[self.workload].training_flops, self.timed)) / rate
        place = f"{CORES} cores" if self.args.device == "cpu" else "one GPU"
        print(f"\n{self.workload} at {WORKLOADS[self.workload].seq_len} tokens, {self.precision}, {place}")
        print(f"A large GEMM runs at {rate / 1e9:,.0f} GFLOP/s.")
        print(f"{'':42} {'tokens/s':>10} {'of GEMM':>8} {'peak host MiB':>14}")

        def show(timing: Timing) -> Timing:
            speed, share = self.tokens / timing.seconds, least_seconds / timing.seconds
            print(f"{timing.name:42} {speed:10,.0f} {share:8.0%} {timing.peak_bytes / 2**20:14,.0f}", flush=True)
            return timing

        show(ours)
        peers = [show(self.time_peer(mode, size)) for mode in self.args.modes for size in self.args.peer_micro_tokens]
        best = min(peers, key=lambda timing: timing.seconds)
        ratio, memory = best.seconds / ours.seconds, ours.peak_bytes / best.peak_bytes
        print(f"ratio {ratio:.2f} to the best of {self.peer_version}, in {memory:.2f} of its memory")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--workloads", nargs="+", choices=WORKLOADS, default=["roberta-base", "esm2-35m", "gpt2", "bart"]
    )
    parser.add_argument("--megatrain", type=Path, default=REPOSITORY / "build" / "megatrain")
    parser.add_argument("--proteins", type=Path, default=REPOSITORY / "examples" / "data" / "proteins.fasta.gz")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["auto", "fp32", "bf16"], default="auto")
    parser.add_argument(
        "--sequences", type=int, help="in a step; default: about 10,000 tokens on a CPU, 8 times that on a GPU"
    )
    parser.add_argument("--warmup", type=int, help="steps that are not timed; default: 1 on a CPU and 4 on a GPU")
    parser.add_argument("--steps", type=int, help="steps that are timed; default: 2 on a CPU and 8 on a GPU")
    parser.add_argument("--modes", nargs="+", choices=PEER_MODES, help="PyTorch's; default: all that suit the device")
    parser.add_argument("--peer-micro-tokens", nargs="+", type=int, help="the micro-batch sizes that PyTorch tries")
    if parser.parse_args().device == "cpu":
        parser.set_defaults(warmup=1, steps=2, modes=PEER_MODES, peer_micro_tokens=[1024, 2048])
    else:
        parser.set_defaults(warmup=4, steps=8, modes=["compiled"], peer_micro_tokens=[16384])
    args = parser.parse_args()
    for workload in args.workloads:
        with tempfile.TemporaryDirectory() as folder:
            Comparison(workload, args, Path(folder)).report()


if __name__ == "__main__":
    main()
