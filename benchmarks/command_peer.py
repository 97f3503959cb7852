"""Transformers' side of command_speed.py: does the jobs of a JSON file, and prints the seconds of each."""

import json
import os
import shutil
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import torch
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

from timing import median_seconds, memory_for, used_pages


class Job:
    def __init__(self, folder: str, lines: str, device: str, precision: str) -> None:
        self.folder, self.lines, self.device = folder, Path(lines), device
        self.checkpoint = self.lines.with_name("checkpoint.pt")
        self.dtype = {"fp32": torch.float32, "bf16": torch.bfloat16}[precision]
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.documents = sorted(self.tokenizer(self.lines.read_text().splitlines()).input_ids, key=len, reverse=True)
        self.batch_tokens = 1024 if device == "cpu" else 16384

    def load(self, kind: Any) -> Any:
        return kind.from_pretrained(self.folder, dtype=self.dtype).to(self.device).eval()

    def padded(self, documents: list[list[int]], side: str = "right") -> Any:
        return self.tokenizer.pad({"input_ids": documents}, padding_side=side, return_tensors="pt").to(self.device)

    def batches(self, documents: list[list[int]]) -> Iterator[Any]:
        while documents:
            count = max(self.batch_tokens // len(documents[0]), 1)
            yield self.padded(documents[:count])
            documents = documents[count:]

    def generate(self, tokens: int, beams: int = 1, top_p: float | None = None) -> None:
        method = {"do_sample": True, "top_p": top_p, "top_k": 0} if top_p else {"do_sample": False, "num_beams": beams}
        prompts = self.padded(self.documents, "left")
        output = self.load(AutoModelForCausalLM).generate(
            **prompts, max_new_tokens=tokens, min_new_tokens=tokens, **method
        )
        self.tokenizer.batch_decode(output, skip_special_tokens=True)

    def embed(self) -> None:
        model = self.load(AutoModel)
        means = []
        for batch in self.batches(self.documents):
            mask = batch.attention_mask[..., None]
            means.append((model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1))
        with h5py.File(self.lines.with_suffix(".peer.h5"), "w") as file:
            file["embeddings"] = torch.cat(means).float().cpu().numpy()

    def score(self, model: Any = None) -> None:
        model = model or self.load(AutoModelForCausalLM)
        for batch in self.batches(self.documents):
            real = batch.attention_mask[:, 1:].bool()
            states = model.base_model(batch.input_ids[:, :-1], use_cache=False).last_hidden_state[real]
            logits = model.lm_head(states).float()
            torch.nn.functional.cross_entropy(logits, batch.input_ids[:, 1:][real], reduction="none").cpu()

    def scan(self) -> None:
        model, mask = self.load(AutoModelForMaskedLM), self.tokenizer.mask_token_id
        masked = [[*ids[:i], mask, *ids[i + 1 :]] for ids in self.documents for i in range(1, len(ids) - 1)]
        for batch in self.batches(masked):
            model.lm_head(model.base_model(**batch).last_hidden_state[batch.input_ids == mask]).log_softmax(-1).cpu()

    def step(self, model: Any, optimizer_state: Any = None) -> dict[str, Any]:
        optimizer = torch.optim.AdamW(model.train().parameters(), lr=2e-5, fused=True)
        if optimizer_state:
            optimizer.load_state_dict(optimizer_state)
        ids = self.padded(self.documents[:1]).input_ids
        with torch.autocast(self.device, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            loss = model(ids, labels=ids, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        loss.item()
        return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}

    def start(self) -> dict[str, Any]:
        return self.step(AutoModelForCausalLM.from_pretrained(self.folder, dtype=torch.float32).to(self.device))

    def save(self, state: dict[str, Any]) -> None:
        torch.save(state, self.checkpoint)
        put_on_disk(self.checkpoint)

    def restore(self) -> tuple[Any, Any]:
        """The model and the optimizer's state, mapped and not read."""
        state = torch.load(self.checkpoint, mmap=True)
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(self.folder))
        model.load_state_dict(state["model"], assign=True)
        model.tie_weights()
        return model.to(self.device), state["optimizer"]

    def resume(self) -> None:
        self.step(*self.restore())

    def eval(self) -> None:
        self.score(self.restore()[0].to(self.dtype).eval())

    def export(self) -> None:
        for part in (self.restore()[0], self.tokenizer):
            part.save_pretrained(self.checkpoint.with_name("exported"))
        put_on_disk(*self.checkpoint.with_name("exported").iterdir())


def put_on_disk(*paths: Path) -> None:
    for path in paths:
        with path.open("rb") as file:
            os.fsync(file.fileno())


def seconds_of(setting: dict[str, str], method: str, options: dict[str, Any]) -> float:
    job = Job(**setting)
    if method == "save":
        options = {"state": job.start()}
        job.checkpoint.unlink(missing_ok=True)
    elif method in ("resume", "eval", "export") and not job.checkpoint.exists():
        job.save(job.start())
    shutil.rmtree(job.checkpoint.with_name("exported"), ignore_errors=True)
    used_pages(memory_for(method)).close()
    start = time.perf_counter()
    with torch.inference_mode(method not in ("start", "resume")):
        getattr(job if method == "save" else Job(**setting), method)(**options)
    return time.perf_counter() - start


def main() -> None:
    jobs = json.loads(Path(sys.argv[1]).read_text())
    start_up = time.time() - float(sys.argv[2])
    with torch.inference_mode():
        for setting, *_ in {job[0]["folder"]: job for job in jobs}.values():  # lazy imports and a warm-up are not timed
            job = Job(**setting)
            job.load(AutoModel)(**job.padded(job.documents[-1:]))
    seconds = [median_seconds(partial(seconds_of, *job)) for job in jobs]
    print(json.dumps({"start_up": start_up, "seconds": seconds}))


if __name__ == "__main__":
    main()
