"""Where export writes, what it refuses, and the tokenizer that it includes."""

import pytest
import transformers

from program import WRONG_INPUT, megatrain
from proteins import restored
from transformers_model import export, export_refusal, random_model


def test_export_fills_an_empty_folder_and_leaves_any_other_alone(tmp_path):
    folder = tmp_path / "gpt2"
    random_model("gpt2").save_pretrained(folder)
    (tmp_path / "empty").mkdir()
    megatrain("export", folder, ".", cwd=tmp_path / "empty")
    contents = {file.name: file.read_bytes() for file in (tmp_path / "empty").iterdir()}
    assert set(contents) == {"config.json", "generation_config.json", "model.safetensors"}
    assert "already exists" in megatrain("export", folder, tmp_path / "empty", status=WRONG_INPUT).stderr
    assert {file.name: file.read_bytes() for file in (tmp_path / "empty").iterdir()} == contents


def test_a_weight_too_large_for_fp16_stops_the_export(tmp_path):
    model = random_model("gpt2")
    model.transformer.ln_f.bias.data.fill_(7e4)
    model.save_pretrained(tmp_path / "gpt2")
    assert "final_norm/bias holds 70000" in export_refusal(tmp_path / "gpt2", "--dtype", "fp16", ranks=2)


@pytest.mark.parametrize(
    ("preset", "setting"),
    [
        ("megatron-gpt", "model.attention=chunked"),
        ("bert-base", "model.kv_heads=2"),
        ("esm2-8m", "model.activation=relu"),
    ],
)
def test_what_transformers_cannot_express_is_refused_by_name(run, preset, setting):
    run.train(f"model.preset={preset}", setting, "run.steps=1")
    assert f"nothing like its {setting.partition('=')[0]}." in export_refusal(run.folder)


def test_the_exported_tokenizer_gives_the_ids_that_training_used(baseline, tmp_path):
    run = baseline()
    tokenizer = transformers.AutoTokenizer.from_pretrained(export(run.folder, tmp_path / "exported"))
    (sample,) = run.batches(1, 1, "batch.sequences=1", "data.seq_len=512")
    assert restored(sample) in tokenizer(run.workspace.proteins)["input_ids"]
