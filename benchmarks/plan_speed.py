"""Compares `megatrain plan` with real runs on this machine and with published ones. docs/planning.md has the method."""

import argparse
import json
import math
import statistics
import tempfile
import time
from pathlib import Path

from processes import AS_ROOT, CORES, REPOSITORY, run_together
from published_runs import published_runs

PROTEINS = f"data.train={REPOSITORY / 'examples/data/proteins.fasta.gz'}"
# A preset with its layers, width and heads; the length and batch; the ranks; and any more keys.
CASES = [
    ("esm2-8m", 4, 128, 4, 256, 32, 1, [PROTEINS]),
    ("esm2-8m", 6, 320, 20, 1024, 16, 1, [PROTEINS]),
    ("esm2-35m", 3, 480, 20, 512, 16, 2, [PROTEINS]),
    ("esm2-150m", 2, 640, 20, 256, 8, 1, ["run.precision=fp32"]),
    ("roberta-base", 2, 768, 12, 512, 12, 1, [PROTEINS]),
    ("roberta-base", 3, 512, 8, 128, 32, 2, ["model.vocab=8000", "parallel.tensor=2"]),
    ("roberta-base", 4, 256, 4, 32, 256, 1, ["model.vocab=33", "parallel.recompute=selective"]),
    ("bert-base", 4, 384, 6, 256, 16, 2, ["parallel.zero=0"]),
    ("gpt2", 2, 768, 12, 1024, 2, 1, []),
    ("gpt2", 6, 256, 4, 256, 32, 2, ["model.vocab=2000", "parallel.pipeline=2"]),
    ("gpt2", 8, 384, 6, 256, 16, 2, ["model.vocab=512", "parallel.pipeline=2", "parallel.schedule=zero-bubble"]),
    ("gpt2", 4, 512, 8, 512, 8, 2, ["model.vocab=4096", "parallel.zero=3", "batch.micro_tokens=1024"]),
    ("gpt2", 4, 1024, 16, 128, 1, 1, ["model.vocab=4096"]),
    ("megatron-gpt", 8, 256, 8, 256, 16, 2, ["model.vocab=1000", "parallel.pipeline=2", "parallel.chunks=2"]),
    ("megatron-11b", 2, 384, 4, 512, 8, 1, ["model.vocab=64", "parallel.recompute=full", "run.precision=fp16"]),
    ("gpt-neo-1.3b", 4, 256, 4, 2048, 2, 1, ["model.vocab=4096", "optimizer.kind=lamb"]),
    ("llama3-8b", 3, 512, 8, 1024, 4, 1, ["model.vocab=8192", "model.kv_heads=2"]),
    ("llama3-8b", 2, 256, 4, 4096, 2, 2, ["model.vocab=4096", "parallel.zero=2", "run.precision=fp32"]),
    ("llama3-8b", 2, 768, 6, 512, 4, 2, ["model.vocab=8192", "parallel.tensor=2", "parallel.recompute=full"]),
    ("bart-base", 3, 512, 8, 64, 32, 1, ["model.vocab=8192", "optimizer.kind=sgd"]),
    ("bart-base", 2, 256, 4, 128, 32, 2, ["model.vocab=2000", "parallel.offload=true", "checkpoint.background=false"]),
    ("gpt2", 4, 384, 6, 256, 16, 4, ["model.vocab=4096", "parallel.tensor=2", "parallel.pipeline=2"]),
    ("roberta-base", 3, 512, 8, 128, 24, 4, ["model.vocab=33", "parallel.zero=3", "parallel.zero_shards=2"]),
    ("gpt2", 4, 384, 6, 256, 12, 3, ["model.vocab=4096", "optimizer.kind=onebit-adam", "optimizer.freeze_step=1"]),
]


def sum_up(what: str, errors: list[float]) -> None:
    sizes = [abs(error) for error in errors]
    print(f"{what}: the median error of {len(sizes)} is {statistics.median(sizes):.1%}, the worst {max(sizes):.1%}.")


def compare_here(program: str, folder: Path, machine: list[str], count: int) -> None:
    config = folder / "here.toml"
    config.write_text("run.steps = 1\nrun.device = 'cpu'\ndata.train = 'synthetic'\ndata.valid_fraction = 0\n")
    time.sleep(2)  # a system is busy for a while with the memory of whatever ran before
    memory_errors, time_errors = [], []
    print(f"{'MiB':>7} {'error':>7} {'step, s':>8} {'error':>7}")
    for number, (preset, layers, hidden, heads, length, batch, ranks, more) in enumerate(CASES[:count]):
        run = folder / str(number)
        keys = [f"model.preset={preset}", f"model.layers={layers}", f"model.hidden={hidden}", f"model.heads={heads}"]
        keys += [f"data.seq_len={length}", f"batch.sequences={batch}", f"run.dir={run}", *more]
        if PROTEINS in more:  # so that the run's memory is not that of converting them
            run_together([[program, "prepare", str(config), *keys]])
        plan = json.loads(
            run_together([[program, "plan", str(config), *keys, f"--ranks={ranks}", "--json", *machine]])[0]
        )
        fewest = 16 if PROTEINS in more else 4  # each new length of sample costs a GEMM plan
        steps = min(max(math.ceil(2 / plan["step_seconds"]), fewest), 40) if ranks <= CORES else 2
        launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", str(ranks)] if ranks > 1 else []
        _, peak = run_together([[*launcher, program, str(config), *keys, f"run.steps={steps}"]], AS_ROOT)
        lines = (run / "metrics.jsonl").read_text().splitlines()
        timed = [json.loads(line) for line in lines[steps // 2 :]]
        speed = sum(step["tokens"] for step in timed) / sum(step["seconds"] for step in timed)
        seconds = plan["step_seconds"] * plan["tokens_per_second"] / speed  # of a step of the usual tokens

        memory_errors.append(plan["memory_bytes"] / peak - 1)
        timing = " " * 16
        if ranks <= CORES:
            time_errors.append(plan["step_seconds"] / seconds - 1)
            timing = f"{seconds:8.3f} {time_errors[-1]:+7.1%}"
        extras = " ".join("proteins" if key == PROTEINS else key.split(".", 1)[1] for key in more)
        print(f"{peak / 2**20:7.0f} {memory_errors[-1]:+7.1%} {timing}  {ranks} x {preset} {extras}", flush=True)
    sum_up("Memory", memory_errors)
    sum_up("Step time", time_errors)


def compare_published(program: str, folder: Path) -> None:
    print(
        "| Source | Layers x width | GPU | Tensor x pipeline x data | Recompute | Published, s | Planned, s | Error |"
    )
    print("| --- " * 8 + "|")
    errors, slowest = [], 0.0
    for run in published_runs():
        start = time.perf_counter()
        planned = json.loads(run_together([[program, *run.plan_arguments(folder)]])[0])["step_seconds"]
        slowest = max(slowest, time.perf_counter() - start)
        errors.append(planned / run.seconds - 1)
        print(f"| {run.source} | {run.description} | {run.seconds:.3g} | {planned:.3g} | {errors[-1]:+.0%} |")
    sum_up("Published runs", errors)
    print(f"The slowest of these plans, with its search, took {slowest:.2f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megatrain", type=Path, default=REPOSITORY / "build" / "megatrain")
    parser.add_argument("--parts", nargs="+", choices=["here", "published"], default=["here", "published"])
    parser.add_argument("--machine", help="a file of `megatrain doctor`; by default each plan measures the machine")
    parser.add_argument("--cases", type=int, default=len(CASES), help="how many runs to make here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if "here" in args.parts:
            machine = [f"--machine={args.machine}"] if args.machine else []
            compare_here(str(args.megatrain), Path(folder), machine, args.cases)
        if "published" in args.parts:
            compare_published(str(args.megatrain), Path(folder))


if __name__ == "__main__":
    main()
