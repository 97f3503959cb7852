"""`megatrain plan`, machine files, and the layouts that a job chooses or suggests."""

import json
import os
import re
import statistics
import subprocess
import sys
import tomllib
import xml.etree.ElementTree as ET

import pytest

from agreement import assert_runs_match
from program import OPEN_MPI_SETTINGS, PROGRAM, REPOSITORY, WRONG_INPUT, megatrain, mpirun

sys.path.append(str(REPOSITORY / "benchmarks"))
from published_runs import published_runs

ELEVEN_B = REPOSITORY / "examples/megatron-11b.toml"
SUMMIT = ("--ranks=6144", "--machine=summit")
PUBLISHED_PARAMETERS = {"roberta-protein": 86_062_105, "gpt-neo-1.3b": 1_315_581_952}
KEYS = ("tensor", "pipeline", "schedule", "chunks", "zero", "zero_shards", "recompute", "offload")


def plan(*arguments, **launch) -> dict:
    return json.loads(megatrain("plan", *arguments, "--json", **launch).stdout)


def refusal(*arguments) -> str:
    return megatrain("plan", *arguments, status=WRONG_INPUT).stderr


def test_published_runs_are_predicted(tmp_path):
    errors = [
        abs(json.loads(megatrain(*run.plan_arguments(tmp_path)).stdout)["step_seconds"] / run.seconds - 1)
        for run in published_runs()
    ]
    assert statistics.median(errors) < 0.10
    assert max(errors) < 0.25


@pytest.mark.parametrize("config", sorted(REPOSITORY.glob("examples/*-*.toml")), ids=lambda path: path.stem)
def test_a_reference_run_is_planned_at_full_size_without_its_data(tmp_path, config):
    found = plan(config, "--ranks=6144", "--machine=dgx-a100", cwd=tmp_path)
    if config.stem in PUBLISHED_PARAMETERS:
        assert found["parameters"] == PUBLISHED_PARAMETERS[config.stem]
    assert found["fits"]
    times = [layout["step_seconds"] for layout in found["layouts"]]
    assert times == sorted(times)
    assert sum(found["step"].values()) == pytest.approx(found["step_seconds"])
    steps = tomllib.loads(config.read_text())["run"]["steps"]
    assert found["node_hours"] == pytest.approx(steps * found["step_seconds"] / 3600 * 768)
    assert list(tmp_path.iterdir()) == []


def test_the_11b_model_fits_a_v100_only_with_zero():
    alone = plan(ELEVEN_B, *SUMMIT, "parallel.zero=0")
    assert not alone["fits"]
    assert sum(alone["memory"][kind] for kind in ("weights", "gradients", "optimizer")) == pytest.approx(
        18 * alone["parameters"] / 8, rel=0.01
    )
    assert plan(ELEVEN_B, *SUMMIT)["fits"]


def test_each_line_to_paste_gives_its_layouts_figures():
    lines = re.findall(r"GiB  (parallel\..*)", megatrain("plan", ELEVEN_B, *SUMMIT).stdout)
    layouts = plan(ELEVEN_B, *SUMMIT)["layouts"]
    assert len(lines) == len(layouts) == 5
    for line, layout in list(zip(lines, layouts, strict=True))[::2]:
        assert layout.items() <= plan(ELEVEN_B, *SUMMIT, *line.split()).items()


def test_a_job_that_lost_a_node_gets_a_layout():
    lost = (ELEVEN_B, "--ranks=6138", "--machine=summit")
    chosen = plan(*lost, "parallel.layout=auto")
    assert chosen["fits"]
    assert 6138 % (chosen["tensor"] * chosen["pipeline"]) == 0
    assert f"The best is: parallel.tensor={chosen['tensor']} " in refusal(*lost)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run.precision=bf16", *SUMMIT], 'summit cannot compute in. Use "fp16"'),
        (["--ranks=0"], "--ranks is 0"),
        (["--machine=frontier"], "dgx-h100, summit"),
        (["optimizer.lrr=1"], "The nearest is optimizer.lr"),
        (["batch.micro_tokens=100", *SUMMIT], "cannot hold the longest sample"),
        (["--chart=run.toml"], "must end in .svg"),
    ],
)
def test_wrong_input_is_named(arguments, words):
    assert words in refusal(ELEVEN_B, *arguments)


def test_missing_data_is_an_error_unless_the_vocabulary_is_given(workspace):
    workspace.fasta.unlink()
    assert "set model.vocab" in refusal(workspace.config, "--machine=cpu")
    warning, note = megatrain("plan", workspace.config, "--machine=cpu", "model.vocab=33").stderr.splitlines()
    assert re.match(r"Warning: .*proteins\.fasta: cannot be read", warning)
    assert "every sample to be 64 tokens long" in note


def test_a_large_corpus_is_not_converted_for_a_plan(workspace):
    os.truncate(workspace.write("proteins.fasta", workspace.fasta.read_bytes() * 100), 65 << 20)
    result = megatrain("plan", workspace.config, "--machine=cpu", cwd=workspace.folder)
    assert "megatrain prepare" in result.stderr
    assert not (workspace.folder / "runs").exists()


def test_a_machine_file_changes_what_it_names_however_it_was_saved(workspace):
    def planned(text: str) -> dict:
        return plan(ELEVEN_B, "--ranks=6144", f"--machine={workspace.write('mine.toml', text)}")

    built_in = plan(ELEVEN_B, *SUMMIT)
    assert planned((REPOSITORY / "examples/machines/summit.toml").read_text())["step"] == built_in["step"]
    faster = planned('\ufeffLike = "Summit"\r\n\r\n[Links]\r\nadapter_bandwidth = 25e9\r\n')["step"]
    assert faster["compute"] == built_in["step"]["compute"]
    assert faster["communication"] < 0.6 * built_in["step"]["communication"]


def test_a_changed_rate_reaches_the_precisions_that_follow_it(workspace):
    machine = workspace.write("mine.toml", 'like = "dgx-a100"\nbf16.gemm_flops = 50e12\n')
    times = [plan(ELEVEN_B, f"--machine={machine}", f"run.precision={name}")["step"] for name in ("bf16", "fp16")]
    assert times[0] == times[1]


def test_what_is_offloaded_must_fit_the_host(workspace):
    def fits(host_bytes: str) -> bool:
        machine = workspace.write("mine.toml", f'like = "summit"\nhost_memory_bytes = {host_bytes}\n')
        return plan(ELEVEN_B, "--ranks=6144", f"--machine={machine}", "parallel.offload=true")["fits"]

    assert fits("512e9")
    assert not fits("1e9")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('like = "summit"\n[links]\nadaptors = 4', "mine.toml:3: links.adaptors is not a key"),
        ('like = "summit"\n[fp16]\ngemm_flops = 0', "mine.toml:3: fp16.gemm_flops = 0 will not do"),
        ('device = "cuda"', "it lacks precision, devices_per_node"),
        ("like = ", "mine.toml:1: this is not valid TOML"),
    ],
)
def test_a_wrong_machine_file_is_refused_at_its_line(workspace, text, words):
    assert words in refusal(ELEVEN_B, f"--machine={workspace.write('mine.toml', text)}")


def test_the_doctors_file_describes_this_machine_and_replaces_no_other(workspace):
    file = workspace.folder / "here.toml"
    megatrain("doctor", workspace.folder, f"--machine={file}")
    found = plan(workspace.config, f"--machine={file}", "--ranks=2", cwd=workspace.folder)
    assert found["nodes"] == 1
    assert found["fits"]
    assert 0 < found["mfu"] < 1
    before = workspace.config.read_bytes()
    assert "Name another" in megatrain("doctor", f"--machine={workspace.config}", status=WRONG_INPUT).stderr
    assert workspace.config.read_bytes() == before


def test_the_chart_has_both_layouts(tmp_path):
    megatrain("plan", ELEVEN_B, "--ranks=48", "--machine=dgx-h100", f"--chart={tmp_path / 'plan.svg'}")
    words = set(ET.parse(tmp_path / "plan.svg").getroot().itertext())
    assert {"Predicted for dgx-h100", "the best layout", "the config's layout", "48"} <= words


@pytest.mark.parametrize(("ranks", "layout"), [(1, "parallel.recompute=full"), (2, "parallel.zero=2")])
def test_planned_memory_is_within_5_percent_of_the_resident_size(workspace, ranks, layout):
    if "libasan" in subprocess.check_output(["ldd", PROGRAM], text=True):
        pytest.skip("AddressSanitizer takes memory of its own")
    size = ("model.layers=3", "model.hidden=768", "run.steps=2", "data.valid_fraction=0", layout)
    run = workspace.run("run", *size)
    planned = plan(*run.arguments, f"--ranks={ranks}")["memory_bytes"]
    measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    measure += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"  # not from this large process
    command = [sys.executable, "-c", measure, *(mpirun(ranks) if ranks > 1 else []), PROGRAM, *run.arguments]
    assert planned == pytest.approx(int(subprocess.check_output(command, env=os.environ | OPEN_MPI_SETTINGS)), rel=0.05)


def test_an_automatic_layout_is_the_planners_and_follows_the_ranks(workspace, baseline):
    run = workspace.run("run", "parallel.layout=auto", "parallel.tensor=4", "batch.sequences=1")
    assert "replaces parallel.tensor = 4" in run.train_until(5, ranks=3)
    resolved = run.resolved()["parallel"]
    planned = plan(*run.arguments, "--ranks=3")
    assert [resolved[key] for key in KEYS] == [planned[key] for key in KEYS]
    assert resolved["tensor"] * resolved["pipeline"] == 3, "data ranks cannot share one sample"
    run.train(ranks=2)
    assert_runs_match(run, baseline("batch.sequences=1"))


def test_a_layout_that_cannot_fit_is_refused_with_one_that_does(workspace):
    memory = plan(workspace.config, cwd=workspace.folder)["capacity_bytes"]
    layers = 400  # whose activations are about twice the memory
    length = 2 * memory // (layers * 48 * 16 * 4)
    run = workspace.run("run", f"model.layers={layers}", "data.train=synthetic", f"data.seq_len={length}")
    (line,) = re.findall(r"This layout fits, in .*: (.*)", run.refusal())
    assert plan(*run.arguments, "--machine=cpu")["memory_bytes"] > memory
    assert plan(*run.arguments, "--machine=cpu", *line.split())["memory_bytes"] < memory
