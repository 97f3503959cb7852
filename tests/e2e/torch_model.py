"""References in PyTorch and float64: what they share, and a plain transformer on a checkpoint's own tensors."""

import numpy as np
import torch
import torch.nn.functional as F

HEADS = 6  # of the tiny config


class Reference:
    """A model that is trained on lines of `batches`, one sequence at a time."""

    parameters: dict[str, torch.Tensor]

    def logits(self, ids: torch.Tensor, source: torch.Tensor | None) -> torch.Tensor:
        raise NotImplementedError

    def logits_of(self, sample: dict) -> torch.Tensor:
        source = torch.tensor(sample["source"]) if "source" in sample else None
        segments = torch.tensor(sample["input"]).split(sample.get("segments", len(sample["input"])))
        return torch.cat([self.logits(ids, source) for ids in segments])

    def loss(self, samples: list[dict], smoothing: float = 0, z_loss: float = 0) -> tuple[float, torch.Tensor]:
        """The mean cross entropy, and what is minimised."""
        labels = torch.tensor([label for sample in samples for label in sample["labels"]])
        logits = torch.cat([self.logits_of(sample) for sample in samples])[labels >= 0]
        labels = labels[labels >= 0]
        objective = F.cross_entropy(logits, labels, label_smoothing=smoothing)
        return F.cross_entropy(logits, labels).item(), objective + z_loss * logits.logsumexp(-1).square().mean()

    def backward(self, samples: list[dict], **terms: float) -> float:
        """Sets the gradients, and gives the loss."""
        for parameter in self.parameters.values():
            parameter.grad = None
        loss, objective = self.loss(samples, **terms)
        objective.backward()
        return loss

    def each(self, tensor_of) -> dict[str, np.ndarray]:
        return {name: tensor_of(parameter).detach().numpy() for name, parameter in self.parameters.items()}


class TorchModel(Reference):
    """roberta-base, megatron-gpt, megatron-11b or bart-base, at the size of its weights. Odd layers may be chunked."""

    def __init__(self, preset: str, weights: dict[str, np.ndarray], chunk: int = 0):
        self.parameters = {name: torch.tensor(w, dtype=torch.float64).requires_grad_() for name, w in weights.items()}
        self.preset = preset
        self.chunk = chunk
        self.pre_norm = preset.startswith("megatron")

    def logits(self, ids, source):
        memory = None if source is None else self._stack("encoder/", source, causal=False)
        x = self._stack("", ids, self.preset != "roberta-base", memory)
        if self.preset == "roberta-base":
            x = self._norm("head/norm", F.gelu(self._linear("head/dense", x)))
        return F.linear(x, self.parameters["embedding/tokens/weight"], self.parameters.get("head/output/bias"))

    def _stack(self, side, ids, causal, memory=None):
        x = self._embed(side, ids)
        i, j = torch.arange(len(ids))[:, None], torch.arange(len(ids))
        layer = 0
        while f"{(name := f'{side}layers/{layer}')}/attention/query/weight" in self.parameters:
            sees = j <= i if causal else None
            if self.chunk and layer % 2:
                sees &= (i // self.chunk == j // self.chunk) | (j < 16)
            x = self._branch(f"{name}/attention", x, self._attend, None, sees)
            if memory is not None:
                x = self._branch(f"{name}/cross_attention", x, self._attend, memory, None)
            x = self._branch(f"{name}/feed_forward", x, self._feed_forward)
            layer += 1
        return self._norm("final_norm", x) if self.pre_norm else x

    def _embed(self, side, ids):
        table = self.parameters.get(f"{side}embedding/tokens/weight", self.parameters["embedding/tokens/weight"])
        width = table.shape[1]
        positions = torch.arange(len(ids)) + (0 if self.preset == "megatron-gpt" else 2)
        if self.preset == "megatron-11b":
            angles = positions[:, None] * 10000 ** -torch.linspace(0, 1, width // 2, dtype=torch.float64)
            return table[ids] * width**0.5 + torch.cat([angles.sin(), angles.cos()], 1)
        x = table[ids] + self.parameters[f"{side}embedding/positions/weight"][positions]
        return x if self.pre_norm else self._norm(f"{side}embedding/norm", x)

    def _branch(self, name, x, function, *arguments):
        if self.pre_norm:
            return x + function(name, self._norm(f"{name}/norm", x), *arguments)
        return self._norm(f"{name}/norm", x + function(name, x, *arguments))

    def _attend(self, name, x, memory, sees):
        memory = x if memory is None else memory
        q, k, v = (
            self._linear(f"{name}/{part}", rows).unflatten(1, (HEADS, -1)).transpose(0, 1)
            for part, rows in [("query", x), ("key", memory), ("value", memory)]
        )
        return self._linear(f"{name}/output", F.scaled_dot_product_attention(q, k, v, sees).transpose(0, 1).flatten(1))

    def _feed_forward(self, name, x):
        return self._linear(f"{name}/down", F.gelu(self._linear(f"{name}/up", x)))

    def _linear(self, name, x):
        return F.linear(x, self.parameters[f"{name}/weight"], self.parameters[f"{name}/bias"])

    def _norm(self, name, x):
        return F.layer_norm(x, x.shape[1:], self.parameters[f"{name}/weight"], self.parameters[f"{name}/bias"])
