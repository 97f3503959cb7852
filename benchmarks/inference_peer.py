"""Transformers' side of inference_speed.py: does the jobs of a JSON file, and prints the seconds of each."""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import torch
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer


class Job:
    def __init__(self, folder: str, lines: str, device: str, precision: str) -> None:
        self.folder, self.lines, self.device = folder, Path(lines), device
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

    def score(self) -> None:
        model = self.load(AutoModelForCausalLM)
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


def main() -> None:
    jobs = json.loads(Path(sys.argv[1]).read_text())
    start_up = time.time() - float(sys.argv[2])
    seconds = []
    with torch.inference_mode():
        for setting, *_ in {job[0]["folder"]: job for job in jobs}.values():  # lazy imports and a warm-up are not timed
            job = Job(**setting)
            job.load(AutoModel)(**job.padded(job.documents[-1:]))
        for setting, method, options in jobs:
            start = time.perf_counter()
            getattr(Job(**setting), method)(**options)
            seconds.append(time.perf_counter() - start)
    print(json.dumps({"start_up": start_up, "seconds": seconds}))


if __name__ == "__main__":
    main()
