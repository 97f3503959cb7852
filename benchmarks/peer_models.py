"""Each workload's model in Transformers, as a module that gives a micro-batch's summed loss."""

from typing import Any, NamedTuple

import torch
import transformers
from torch import nn
from transformers.models.gpt_neo.modeling_gpt_neo import GPTNeoSelfAttention

from workloads import LOCAL_WINDOW, Workload


class MicroBatch(NamedTuple):
    ids: torch.Tensor
    real: torch.Tensor | None  # the attention mask of the encoder's input, unless nothing is padded
    source: torch.Tensor | None
    targets: torch.Tensor  # the places with a label, in the flattened batch
    labels: torch.Tensor


def make_config(workload: Workload) -> transformers.PreTrainedConfig:
    settings: dict[str, Any] = {
        "vocab_size": workload.vocab,
        "num_hidden_layers": workload.layers,
        "hidden_size": workload.hidden,
        "num_attention_heads": workload.heads,
        "max_position_embeddings": workload.seq_len + 2,
        "use_cache": False,
    }
    ffn = workload.ffn
    own: dict[str, dict[str, Any]] = {
        "roberta": {"intermediate_size": ffn, "type_vocab_size": 1},
        "esm": {
            "intermediate_size": ffn,
            "pad_token_id": 1,
            "mask_token_id": 32,
            "hidden_dropout_prob": 0.0,
            "attention_probs_dropout_prob": 0.0,
            "position_embedding_type": "rotary",
            "token_dropout": True,
        },
        "gpt2": {"n_inner": ffn, "activation_function": "gelu_pytorch_tanh"},  # the fused form of its own
        "gpt_neo": {
            "intermediate_size": ffn,
            "activation_function": "gelu_pytorch_tanh",
            "num_layers": workload.layers,
            "attention_types": [[["global", "local"], workload.layers // 2]],
            "window_size": LOCAL_WINDOW,
        },
        "llama": {"intermediate_size": ffn, "num_key_value_heads": workload.kv_heads},
        "bart": {
            "decoder_layers": workload.layers,
            "decoder_attention_heads": workload.heads,
            "encoder_ffn_dim": ffn,
            "decoder_ffn_dim": ffn,
        },
    }
    return transformers.AutoConfig.for_model(workload.family, **settings, **own[workload.family])


class FusedNeoAttention(GPTNeoSelfAttention):
    """Transformers has no SDPA for GPT-Neo. No sample is padded."""

    def _attn(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, _: Any) -> tuple[torch.Tensor, None]:
        rows = query.size(-2)
        mask = self.bias[:, :, :rows, :rows] if self.attention_type == "local" else None
        return nn.functional.scaled_dot_product_attention(
            query, key, value, mask, is_causal=mask is None, scale=1
        ), None


class SummedLoss(nn.Module):
    def __init__(self, workload: Workload, compiled: bool) -> None:
        super().__init__()
        task = "MaskedLM" if workload.masked else "Seq2SeqLM" if workload.family == "bart" else "CausalLM"
        model = getattr(transformers, f"AutoModelFor{task}").from_config(
            make_config(workload), attn_implementation="eager" if workload.family == "gpt_neo" else "sdpa"
        )
        for module in model.modules():
            if isinstance(module, GPTNeoSelfAttention):
                module.__class__ = FusedNeoAttention
        self.body, self.head = model.base_model, model.lm_head
        if workload.family == "esm":
            self.body.contact_head.requires_grad_(False)
        self.score = torch.compile(self.head_loss, dynamic=True) if compiled else self.head_loss
        if compiled:  # a stack's layers share one graph, which serves every shape
            for stack in [module for module in self.body.modules() if isinstance(module, nn.ModuleList)]:
                for layer in stack:
                    layer.compile(dynamic=task != "CausalLM")

    def head_loss(self, hidden: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(self.head(hidden).float(), labels, reduction="sum")

    def forward(self, batch: MicroBatch) -> torch.Tensor:
        ids = (
            {"input_ids": batch.ids}
            if batch.source is None
            else {"input_ids": batch.source, "decoder_input_ids": batch.ids}
        )
        hidden = self.body(**ids, attention_mask=batch.real).last_hidden_state
        return self.score(hidden.flatten(0, 1)[batch.targets], batch.labels)
