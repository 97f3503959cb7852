"""Small models of each family that Transformers makes, saves and computes, and runs that start from them."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import torch
import transformers
from safetensors.numpy import load_file

from id_files import END, VOCAB
from program import WRONG_INPUT, megatrain
from torch_model import Reference
from workspace import Run, Workspace

SHAPE = {"vocab_size": VOCAB, "hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 6}
ENCODER = SHAPE | {"intermediate_size": 80, "hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
DECODER = SHAPE | {"max_position_embeddings": 70, "bos_token_id": END, "eos_token_id": END}
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}
BART_STACK = {"attention_heads": 6, "ffn_dim": 80}

FAMILIES = {
    "bert": ENCODER | {"max_position_embeddings": 70},
    "roberta": ENCODER | {"max_position_embeddings": 70, "type_vocab_size": 1, "layer_norm_eps": 1e-3},
    "esm": ENCODER
    | {"position_embedding_type": "rotary", "token_dropout": True, "pad_token_id": 1, "mask_token_id": 3},
    "gpt2": DECODER | {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0},
    "gpt_neo": DECODER | {"num_layers": 2, "attention_types": [[["global", "local"], 1]], "window_size": 5},
    "llama": DECODER
    | {"intermediate_size": 80, "num_key_value_heads": 2, "head_dim": 16}
    | {"rope_parameters": {"rope_type": "llama3", "rope_theta": 500.0, **LLAMA3}},
    "bart": {"vocab_size": VOCAB, "d_model": 48, "encoder_layers": 1, "decoder_layers": 2, "dropout": 0.0}
    | {f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in BART_STACK.items()}
    | {"max_position_embeddings": 70},
}


def _auto_class(family: str):
    if family in ("bert", "roberta", "esm"):
        return transformers.AutoModelForMaskedLM
    return transformers.AutoModelForSeq2SeqLM if family == "bart" else transformers.AutoModelForCausalLM


def random_model(family: str, **changes):
    """No bias is 0 and no gain 1."""
    model = _auto_class(family).from_config(transformers.AutoConfig.for_model(family, **FAMILIES[family] | changes))
    generator = torch.Generator().manual_seed(0)
    for name, parameter in model.named_parameters():
        is_gain = parameter.ndim == 1 and name.endswith("weight")
        parameter.data.normal_(float(is_gain), 0.1, generator=generator)
    return model


def run_from(workspace: Workspace, model: Path, *settings: str, name: str = "run") -> Run:
    """The tiny config, with model.from in place of its own model."""
    before, _, rest = workspace.config.read_text().partition("[model]")
    workspace.config.write_text(f"{before}[model]\n\n{rest[rest.index('[data]') :]}")
    return workspace.run(name, f"model.from={model}", *settings)


def export(model: Path, folder: Path, *options: str, **launch) -> Path:
    megatrain("export", model, folder, *options, **launch)
    return folder


def export_refusal(model: Path, *options: str, **launch) -> str:
    """Requires that nothing is left behind."""
    before = set(model.parent.iterdir())
    message = megatrain("export", model, model.parent / "again", *options, status=WRONG_INPUT, **launch).stderr
    assert set(model.parent.iterdir()) == before
    return message


def exported_tensors(checkpoint: Path, group: str = "model") -> dict[str, np.ndarray]:
    """One of a checkpoint's groups under Transformers' names, from exporting it as if it were the weights."""
    copy = Path(shutil.copy(checkpoint, checkpoint.parents[1] / f"{checkpoint.stem}-{Path(group).name}.h5"))
    if group != "model":
        with h5py.File(copy, "r+") as file:
            del file["model"]
            file.move(group, "model")
    return load_file(export(copy, copy.with_suffix("")) / "model.safetensors")


class TransformersModel(Reference):
    def __init__(self, folder: Path, dtype: torch.dtype = torch.float64):
        family = transformers.AutoConfig.from_pretrained(folder).model_type
        self.model, self.report = _auto_class(family).from_pretrained(folder, dtype=dtype, output_loading_info=True)
        self.parameters = {name: one for name, one in self.model.named_parameters() if "contact_head" not in name}

    def logits(self, ids, source):
        if source is None:
            return self.model(input_ids=ids[None]).logits[0]
        return self.model(input_ids=source[None], decoder_input_ids=ids[None]).logits[0]

    def assert_whole(self) -> None:
        """Transformers found a place for every tensor, and lacked only what training has no use for."""
        assert list(self.report["unexpected_keys"]) == []
        assert [key for key in self.report["missing_keys"] if "contact_head" not in key and "inv_freq" not in key] == []
