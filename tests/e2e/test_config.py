"""The config file, its overrides, and the resolved copy in the run folder."""

import re

import pytest

from agreement import assert_runs_bit_equal
from program import REPOSITORY, megatrain
from workspace import TINY_CONFIG


def test_all_errors_come_in_one_report_with_their_lines_and_the_nearest_keys(workspace, run):
    lines = [
        ("[run]", None),
        ("steps = 10", None),
        ('precision = "fp8"', "run.precision.*bf16"),
        ("[model]", None),
        ('preset = "esm2-8m"', None),
        ("layres = 2", "model.layres.*nearest is model.layers"),
        ("heads = 7", "model.heads = 7 does not divide model.hidden = 320"),
        ("[data]", None),
        ('train = "absent.fasta"', "absent.fasta"),
        ("lr = 1e-3", "data.lr.*nearest is optimizer.lr"),
        ("[optimiser]", None),
        ("eps = 1e-8", "optimiser.eps.*nearest is optimizer.eps"),
        ("[batch]", None),
        ('sequences = "many"', "batch.sequences.*whole number"),
    ]
    workspace.write("tiny.toml", "\n".join(line for line, _ in lines))
    expected = [rf"tiny\.toml:{number}: .*{error}" for number, (_, error) in enumerate(lines, 1) if error]
    for reported, pattern in zip(run.refusal().splitlines(), expected, strict=True):
        assert re.search(pattern, reported)


def test_broken_toml_is_named_with_its_line(workspace, run):
    workspace.write("tiny.toml", TINY_CONFIG.replace('"cpu"', '"cpu'))
    assert "tiny.toml:3: this is not valid TOML" in run.refusal()


def test_every_required_key_that_is_missing_is_named(workspace, run):
    workspace.write("tiny.toml", "[run]\n")
    message = run.refusal()
    assert [key for key in ("run.steps", "model.preset", "data.train") if key not in message] == []


@pytest.mark.parametrize(
    "setting",
    [
        "run.steps=0",
        "run.steps=1.5",
        "run.epochs=0",
        "run.seed=-1",
        "model.preset=gpt-17",
        "model.hidden=50",
        "model.vocab=25",
        "model.dropout=1",
        "objective.mask_rate=0",
        "objective.mask_rate=15",
        "data.seq_len=2",
        "data.shuffle=maybe",
        "data.test_fraction=0.95",
        "batch.sequences=0",
        "batch.micro_tokens=63",
        "optimizer.lr=nan",
        "optimizer.lr=-1",
        "optimizer.betas=[0.9]",
        "optimizer.betas=[0.9,1]",
        "schedule.min_lr=1",
        "schedule.warmup_steps=101%",
        "checkpoint.every=soon",
        "checkpoint.keep=0",
    ],
)
def test_an_impossible_override_is_refused_by_name(run, setting):
    key, _ = setting.split("=")
    assert f"{key} = " in run.refusal(setting)
    assert not run.folder.exists()


def test_an_override_that_is_misspelt_or_has_no_value_is_refused(run):
    message = run.refusal("optimizer.rl=1", "run.steps")
    assert re.search(r"command line: optimizer\.rl .*nearest is optimizer\.lr", message)
    assert re.search(r"command line: .*run\.steps.* table\.key=value", message)


def test_steps_and_epochs_in_one_file_are_refused(workspace, run):
    workspace.write("tiny.toml", TINY_CONFIG.replace("steps = 10", "steps = 10\nepochs = 1"))
    assert "run.steps and run.epochs" in run.refusal()


def test_the_resolved_config_has_the_documented_defaults_and_derived_values(workspace, run):
    workspace.write("tiny.toml", '[model]\npreset = "esm2-8m"\nhidden = 40\n[data]\ntrain = "proteins.fasta"\n')
    run.train_until(1, "run.steps=200")
    config = run.resolved()
    expected = {
        "run": {"steps": 200, "seed": 1},
        "model": {"layers": 6, "heads": 20, "ffn": 160, "vocab": 33, "dropout": 0},
        "objective": {"mask_rate": 0.15},
        "data": {"valid_fraction": 0.01, "test_fraction": 0, "tokenizer": "esm", "seq_len": 1024, "shuffle": True},
        "batch": {"sequences": 64},
        "optimizer": {"lr": 5e-4, "betas": [0.9, 0.98], "eps": 1e-6, "weight_decay": 0.01, "clip_norm": 1},
        "schedule": {"kind": "linear", "warmup_steps": 4, "decay_steps": 200, "min_lr": 0},
        "parallel": {"tensor": 1, "zero": 1},
        "checkpoint": {"every": "1800s", "keep": 3, "keep_every": 0},
        "eval": {"every": 500, "samples": 10000},
    }
    assert {table: {key: config[table][key] for key in keys} for table, keys in expected.items()} == expected
    assert config["optimizer"]["loss_scale"] == {"initial": 65536, "window": 1000, "hysteresis": 2, "min": 1}


@pytest.mark.parametrize("settings", [(), ("run.epochs=1.5", "schedule.warmup_steps=30%", "data.valid=proteins.fasta")])
def test_the_resolved_config_repeats_the_run_from_any_folder(workspace, baseline, settings):
    original, again = baseline(*settings), workspace.run("again")
    megatrain(original.folder / "config.toml", f"run.dir={again.folder}", cwd=workspace.folder)
    assert_runs_bit_equal(again, original)


def test_the_resolved_config_continues_its_own_run(run, baseline):
    run.train_until(4)
    assert "Changed" not in megatrain(run.folder / "config.toml", "run.stop_at=10").stderr
    assert_runs_bit_equal(run, baseline())


def test_paths_start_from_the_config_in_the_file_and_from_the_working_directory_on_the_command_line(workspace):
    valid = workspace.write("elsewhere/proteins.fasta", ">a\nMKTAY\n")
    megatrain("../tiny.toml", "data.valid=proteins.fasta", cwd=valid.parent)
    data = workspace.run("elsewhere/runs/tiny").resolved()["data"]
    assert workspace.fasta.samefile(data["train"])
    assert valid.samefile(data["valid"])
    assert (valid.parent / "runs/cache").samefile(data["cache"])


def test_a_longer_seq_len_enlarges_the_position_table(run):
    run.train("run.steps=1", "data.seq_len=600")
    assert run.tensors(1)["model/embedding/positions/weight"].shape == (600 + 2, 48)


def test_the_reference_page_is_what_the_keys_command_prints():
    assert (REPOSITORY / "docs/config.md").read_text() == megatrain("keys").stdout, "megatrain keys > docs/config.md"
