"""The forms in which Hugging Face folders come, and those that are refused."""

import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from agreement import assert_tensors_match, matching
from id_files import VOCAB, use_ids
from program import megatrain
from transformers_model import LLAMA3, TransformersModel, export, export_refusal, random_model, run_from

SAMPLE = {"input": [5, 9, 3, 40, 7, 7, 12, 33, 8, 2], "source": [8, 21, 5, 2]}


@pytest.fixture
def saved(tmp_path):
    def save(family: str, **changes) -> Path:
        random_model(family, **changes).save_pretrained(tmp_path / family)
        return tmp_path / family

    return save


def edit_config(folder: Path, *removed: str, **changes) -> None:
    config = json.loads((folder / "config.json").read_text()) | changes
    (folder / "config.json").write_text(json.dumps({key: config[key] for key in config if key not in removed}))


def edit_tensors(folder: Path, edit) -> None:
    tensors = edit(load_file(folder / "model.safetensors"))
    save_file({name: one.clone() for name, one in tensors.items()}, folder / "model.safetensors", {"format": "pt"})


def logits(folder: Path) -> dict:
    model = TransformersModel(folder)
    sample = SAMPLE if model.model.config.is_encoder_decoder else {"input": SAMPLE["input"]}
    return {"logits": model.logits_of(sample).detach().numpy()}


def assert_round_trip_gives(expected: dict, folder: Path) -> Path:
    again = export(folder, folder.parent / "again")
    assert_tensors_match(logits(again), expected)
    return again


@pytest.mark.parametrize(("family", "dtype"), [("gpt2", torch.float16), ("llama", torch.bfloat16)])
def test_ranks_read_their_slices_of_sharded_16_bit_weights_exactly(workspace, family, dtype):
    model = random_model(family).to(dtype)
    model.save_pretrained(workspace.folder / "sharded", max_shard_size="30KB")
    assert len(list(workspace.folder.glob("sharded/*.safetensors"))) > 2
    run = run_from(workspace, workspace.folder / "sharded", use_ids(workspace), "run.steps=1", "optimizer.lr=0")
    run.train("parallel.tensor=2", ranks=6)

    options = ("--dtype", "fp16" if dtype == torch.float16 else "bf16", "--shard-bytes", "20000")
    again = export(run.folder, workspace.folder / "again", *options, ranks=3)
    assert len(list(again.glob("*.safetensors"))) > 3
    loaded = transformers.AutoModelForCausalLM.from_pretrained(again)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_names_without_the_prefix_or_with_gamma_and_beta_are_read_and_unused_tensors_listed(saved):
    folder = saved("bert")
    expected = logits(folder)

    def old_name(name):
        return name.removeprefix("bert.").replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    edit_tensors(
        folder, lambda all: {old_name(name): all[name] for name in all} | {"pooler.dense.bias": torch.ones(48)}
    )
    assert "pooler.dense.bias" in megatrain("export", folder, folder.parent / "listed").stderr
    assert_round_trip_gives(expected, folder)


@pytest.mark.parametrize(
    ("family", "usual", "names"),
    [
        ("gpt2", "transformer.wte", ["lm_head"]),
        ("bart", "model.shared", ["model.decoder.embed_tokens"]),
        ("bart", "model.shared", ["model.encoder.embed_tokens", "lm_head"]),
    ],
)
def test_a_tied_table_may_be_stored_under_any_of_its_names(saved, family, usual, names):
    folder = saved(family)
    expected = logits(folder)

    def rename(tensors):
        table = tensors.pop(f"{usual}.weight")
        return tensors | {f"{name}.weight": table for name in names}

    edit_tensors(folder, rename)
    assert transformers.AutoConfig.from_pretrained(assert_round_trip_gives(expected, folder)).tie_word_embeddings


@pytest.mark.parametrize("family", ["roberta", "gpt_neo", "bart"])
def test_tables_that_differ_are_not_tied_whatever_the_config_says(saved, family):
    folder = saved(family, tie_word_embeddings=False)
    expected = logits(folder)
    edit_config(folder, tie_word_embeddings=True)
    assert_round_trip_gives(expected, folder)


@pytest.mark.parametrize(
    ("family", "removed", "changes"),
    [
        ("llama", ["rope_parameters"], {"rope_theta": 77, "rope_scaling": {"type": "llama3", **LLAMA3}}),
        ("llama", ["rope_parameters", "rms_norm_eps", "tie_word_embeddings"], {"rope_scaling": None}),
        ("gpt_neo", ["attention_layers"], {"attention_types": [[["local"], 1], [["global"], 1]]}),
        ("gpt2", ["n_layer", "activation_function"], {"num_hidden_layers": 2, "scale_attn_weights": False}),
        ("roberta", ["layer_norm_eps"], {"pad_token_id": 0, "hidden_act": "gelu_new"}),
        ("roberta", [], {"pad_token_id": 20}),
        ("esm", ["token_dropout"], {"rope_theta": 100.0}),
    ],
)
def test_old_spellings_and_absent_keys_mean_what_they_do_in_transformers(saved, family, removed, changes):
    folder = saved(family)
    edit_config(folder, *removed, **changes)
    edit_tensors(folder, lambda all: {name: all[name] for name in all if "inv_freq" not in name})
    assert_round_trip_gives(logits(folder), folder)


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("bert", {"model_type": "t5"}),
        ("bert", {"position_embedding_type": "relative_key", "is_decoder": True, "hidden_act": "quick_gelu"}),
        ("bert", {"num_attention_heads": 5, "pruned_heads": {"0": [1]}, "vocab_size": "61", "auto_map": {"a": "b"}}),
        ("esm", {"position_embedding_type": "absolute", "emb_layer_norm_before": True, "is_folding_model": True}),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True, "add_cross_attention": True, "hidden_size": 96}),
        ("gpt_neo", {"attention_layers": ["global", "sparse"], "quantization_config": {"bits": 4}}),
        ("llama", {"rope_scaling": {"rope_type": "yarn"}, "mlp_bias": True, "hidden_act": "gelu"}),
        ("bart", {"encoder_layerdrop": 0.1, "decoder_ffn_dim": 96, "normalize_before": True, "d_model": 2**70}),
    ],
)
def test_every_setting_that_would_be_computed_differently_is_refused_by_name(saved, family, changes):
    folder = saved(family)
    edit_config(folder, **changes)
    message = export_refusal(folder)
    assert [key for key in changes if f"config.json: {key}" not in message] == []


def test_an_esm_computes_with_the_rounded_frequencies_that_it_stores(workspace, saved):
    def with_frequencies(change):
        return lambda all: all | {name: change(all[name]) for name in all if "inv_freq" in name}

    folder = saved("esm")
    edit_tensors(folder, with_frequencies(lambda values: values.bfloat16().float()))
    run = run_from(workspace, folder, use_ids(workspace), "run.steps=1", "optimizer.lr=0")
    run.train()
    reference = TransformersModel(folder)
    assert run.metric("loss") == matching([reference.loss(run.batches(1, 1))[0]])
    assert 'rotary_precision = "bf16"' in (run.folder / "config.toml").read_text()
    exported = TransformersModel(export(run.folder, workspace.folder / "exported"))
    assert torch.equal(exported.model.esm.rotary_emb.inv_freq, reference.model.esm.rotary_emb.inv_freq)
    edit_tensors(folder, with_frequencies(lambda values: values / 2))
    assert "does not hold the frequencies of rope_theta = 10000" in export_refusal(folder)


UP = "model.decoder.layers.1.fc1.weight"


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda all: {name: all[name] for name in all if name != UP}, f"lacks {UP}"),
        (lambda all: all | {UP: all[UP].T.contiguous()}, f"{UP} has the shape [48,80], and config.json makes it"),
        (lambda all: all | {UP: all[UP].to(torch.int8)}, f'{UP} has the type "I8"'),
        (lambda all: all | {UP.replace(".1.", ".2."): all[UP]}, 'layers.2.fc1.weight", for which the model'),
        (lambda all: all | {UP.removeprefix("model."): all[UP]}, "holds it again"),
        (lambda all: all | {"final_logits_bias": torch.ones(1, VOCAB)}, "final_logits_bias"),
    ],
    ids=["missing", "shape", "quantised", "extra layer", "twice", "logits bias"],
)
def test_tensors_that_disagree_with_the_config_are_refused(saved, edit, words):
    folder = saved("bart")
    edit_tensors(folder, edit)
    assert words in export_refusal(folder)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[:-1], "is cut short"),
        (lambda data: struct.pack("<Q", 2**62) + data[8:], "over the limit"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=["cut", "huge header", "pointer"],
)
def test_a_damaged_file_is_refused_once_for_all_ranks(saved, damage, words):
    file = saved("gpt2") / "model.safetensors"
    file.write_bytes(damage(file.read_bytes()))
    message = export_refusal(file.parent, ranks=2)
    assert (message.count(f"{file}: "), message.count(words)) == (1, 1)


def test_an_index_must_agree_with_its_files(tmp_path):
    folder = tmp_path / "sharded"
    random_model("gpt2").save_pretrained(folder, max_shard_size="100KB")
    index = folder / "model.safetensors.index.json"
    weights = json.loads(index.read_text())["weight_map"]
    for file, words in [
        (min(weights.values()), "does not hold it"),
        ("gone", "cannot be read"),
        ("../x", "its folder"),
    ]:
        index.write_text(json.dumps({"weight_map": weights | {"more": file}}))
        assert words in export_refusal(folder)


def test_a_folder_with_only_pickled_weights_gets_a_command_that_converts_them(tmp_path):
    folder = tmp_path / "it's $old [1]"
    model = random_model("gpt2")
    model.save_pretrained(folder)
    expected = logits(folder)
    (folder / "model.safetensors").unlink()
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    command = export_refusal(folder).splitlines()[-1]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(command, shell=True, check=True, env=os.environ | {"PATH": path})
    assert_round_trip_gives(expected, folder)
