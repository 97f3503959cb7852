"""Trains one workload in PyTorch and Transformers, and prints its speed as JSON. train_speed.py starts it.

It gets the very samples that megatrain trains on, and whatever makes it faster: bf16 autocast, fused AdamW, SDPA,
micro-batches sorted by length, the head on targets only, and tensors that are ready before the clock starts.
"""

import argparse
import contextlib
import json
import time
from collections import defaultdict
from pathlib import Path

import torch
import torch.distributed as dist
import transformers
from torch import nn

from peer_models import MicroBatch, SummedLoss
from workloads import WORKLOADS, Sample

PAD, NO_LABEL = 1, -100


def size(sample: Sample) -> int:
    return len(sample["input"]) + len(sample.get("source", []))


def pad(group: list[Sample], device: str) -> MicroBatch:
    def padded(rows: list[list[int]], fill: int) -> torch.Tensor:
        return nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, fill).to(device)

    pairs = "source" in group[0]
    real = padded([[1] * len(sample["source" if pairs else "input"]) for sample in group], 0)
    labels = padded([sample["labels"] for sample in group], NO_LABEL).flatten()
    targets = (labels != NO_LABEL).nonzero().flatten()
    return MicroBatch(
        padded([sample["input"] for sample in group], PAD),
        None if real.all() else real,
        padded([sample["source"] for sample in group], PAD) if pairs else None,
        targets,
        labels[targets],
    )


def micro_batches(samples: list[Sample], micro_tokens: int, device: str) -> list[MicroBatch]:
    """`samples` come longest first, so each micro-batch has little padding."""
    batches = []
    while samples:
        count = max(micro_tokens // size(samples[0]), 1)
        batches.append(pad(samples[:count], device))
        samples = samples[count:]
    return batches


def own_share(samples: list[Sample], rank: int, processes: int) -> list[Sample]:
    """Longest first, each to the process with the fewest tokens."""
    shares: list[list[Sample]] = [[] for _ in range(processes)]
    for sample in sorted(samples, key=size, reverse=True):
        min(shares, key=lambda share: sum(map(size, share))).append(sample)
    return shares[rank]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("samples", type=Path, help="the output of `megatrain batches`")
    parser.add_argument("--precision", required=True)
    parser.add_argument("--device", required=True)
    parser.add_argument("--micro-tokens", type=int, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--compiled", action="store_true")
    parser.add_argument("--rank", type=int, default=0)
    parser.add_argument("--processes", type=int, default=1)
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    model: nn.Module = SummedLoss(WORKLOADS[args.workload], args.compiled).to(args.device).train()
    without_sync = contextlib.nullcontext
    if args.processes > 1:
        dist.init_process_group("gloo", f"file://{args.samples}.store", rank=args.rank, world_size=args.processes)
        model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
        without_sync = model.no_sync
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, betas=(0.9, 0.98), eps=1e-6, fused=True)

    steps = defaultdict(list)
    for line in args.samples.read_text().splitlines():
        sample = json.loads(line)
        steps[sample["step"]].append(sample)

    seconds = []
    for samples in steps.values():
        targets = sum(label != NO_LABEL for sample in samples for label in sample["labels"])
        batches = micro_batches(own_share(samples, args.rank, args.processes), args.micro_tokens, args.device)
        start = time.perf_counter()
        for batch in batches:
            with contextlib.nullcontext() if batch is batches[-1] else without_sync():
                with torch.autocast(args.device, torch.bfloat16, enabled=args.precision == "bf16"):
                    loss = model(batch) * (args.processes / targets)
                loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()  # waits for a GPU
        seconds.append(time.perf_counter() - start)
    print(
        json.dumps(
            {"seconds": seconds, "version": f"PyTorch {torch.__version__}, Transformers {transformers.__version__}"}
        )
    )


if __name__ == "__main__":
    main()
