"""Trains one workload in PyTorch and Transformers, in a process that peer_processes.py starts.

It gets the very samples that megatrain trains on, and whatever makes it faster: bf16 autocast, fused AdamW, SDPA,
micro-batches sorted by length, the head on targets only, and tensors that are ready before the clock starts.
"""

import contextlib
import resource
import time

import torch
import torch.distributed as dist
import transformers
from torch import nn

from peer_models import MicroBatch, SummedLoss
from peer_processes import PeerRun, Steps
from workloads import NO_LABEL, Sample

PAD = 1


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


def train(run: PeerRun, rank: int) -> Steps:
    torch.set_num_threads(run.threads)
    transformers.logging.set_verbosity_error()
    with torch.device(run.device):
        model: nn.Module = SummedLoss(run.workload, run.compiled).train()
    without_sync = contextlib.nullcontext
    if run.processes > 1:
        dist.init_process_group("gloo", run.meeting_place.as_uri(), rank=rank, world_size=run.processes)
        model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
        without_sync = model.no_sync
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, betas=(0.9, 0.98), eps=1e-6, fused=True)

    # On a GPU, PyTorch is slow on each shape that is new to it. A long run soon has none, so a first round meets them.
    rounds = 1 if run.device == "cpu" else 2
    seconds = []
    for samples in rounds * run.steps:
        targets = sum(label != NO_LABEL for sample in samples for label in sample["labels"])
        batches = micro_batches(own_share(samples, rank, run.processes), run.micro_tokens, run.device)
        start = time.perf_counter()
        for batch in batches:
            with contextlib.nullcontext() if batch is batches[-1] else without_sync():
                with torch.autocast(run.device, torch.bfloat16, enabled=run.precision == "bf16"):
                    loss = model(batch) * (run.processes / targets)
                loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()  # waits for a GPU
        seconds.append(time.perf_counter() - start)
    return Steps(seconds[-len(run.steps) :], 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
