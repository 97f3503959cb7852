"""Trains one workload in PyTorch and Transformers, and prints its speed as JSON. train_speed.py starts it.

It gets the very samples that megatrain trains on, and whatever makes it faster: bf16 autocast, fused AdamW, SDPA,
micro-batches sorted by length, the head on masked positions only, and tensors that are ready before the clock starts.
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

from workloads import WORKLOADS, Workload

PAD, MASK, VOCAB, NO_LABEL = 1, 32, 33, -100
Sample = dict[str, list[int]]
MicroBatch = tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor]


class SummedLoss(nn.Module):
    def __init__(self, workload: Workload, compiled: bool) -> None:
        super().__init__()
        settings: dict[str, float] = {
            "vocab_size": VOCAB,
            "pad_token_id": PAD,
            "num_hidden_layers": workload.layers,
            "hidden_size": workload.hidden,
            "num_attention_heads": workload.heads,
            "intermediate_size": 4 * workload.hidden,
            "max_position_embeddings": workload.seq_len + 2,
        }
        if workload.family == "esm":
            settings |= {"mask_token_id": MASK, "hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
            config = transformers.AutoConfig.for_model(
                "esm", position_embedding_type="rotary", token_dropout=True, **settings
            )
        else:
            config = transformers.AutoConfig.for_model("roberta", type_vocab_size=1, **settings)
        model = transformers.AutoModelForMaskedLM.from_config(config, attn_implementation="sdpa")
        self.body, self.head = model.base_model, model.lm_head
        if workload.family == "esm":
            self.body.contact_head.requires_grad_(False)
        if compiled:  # the layers share one graph, which serves every shape
            for layer in self.body.encoder.layer:
                layer.compile(dynamic=True)

    def forward(
        self, ids: torch.Tensor, real: torch.Tensor, targets: torch.Tensor, labels: torch.Tensor
    ) -> torch.Tensor:
        hidden = self.body(input_ids=ids, attention_mask=real).last_hidden_state
        return nn.functional.cross_entropy(self.head(hidden.flatten(0, 1)[targets]).float(), labels, reduction="sum")


def micro_batches(samples: list[Sample], micro_tokens: int, device: str) -> list[MicroBatch]:
    """`samples` come longest first, so each micro-batch has little padding."""
    batches = []
    while samples:
        count = max(micro_tokens // len(samples[0]["input"]), 1)
        group, samples = samples[:count], samples[count:]
        ids, labels = (
            nn.utils.rnn.pad_sequence([torch.tensor(sample[key]) for sample in group], True, fill).to(device)
            for key, fill in (("input", PAD), ("labels", NO_LABEL))
        )
        targets = (labels.flatten() != NO_LABEL).nonzero().flatten()
        batches.append((ids, (ids != PAD).long(), targets, labels.flatten()[targets]))
    return batches


def own_share(samples: list[Sample], rank: int, processes: int) -> list[Sample]:
    """Longest first, each to the process with the fewest tokens."""
    shares: list[list[Sample]] = [[] for _ in range(processes)]
    for sample in sorted(samples, key=lambda one: -len(one["input"])):
        min(shares, key=lambda share: sum(len(one["input"]) for one in share)).append(sample)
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
                    loss = model(*batch) * (args.processes / targets)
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
