"""Help, the version, and command lines that are wrong."""

import re

import pytest

from program import WRONG_INPUT, megatrain


def test_help_lists_the_commands_once_under_mpirun():
    text = megatrain("--help", ranks=2).stdout
    assert text.count("Usage:") == 1
    commands = "plan prepare inspect batches eval export generate embed score scale doctor keys"
    assert set(commands.split()) <= set(re.findall(r"^  (\w+)", text, re.MULTILINE))


def test_version_is_one_line():
    assert re.fullmatch(r"megatrain \d+\.\d+\.\d+\n", megatrain("--version").stdout)


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("", "CONFIG"),
        ("tiny.toml --fast", "--fast"),
        ("batches tiny.toml", "--steps"),
        ("batches tiny.toml --steps 0:3", "0:3"),
        ("batches tiny.toml --steps 5:4", "5:4"),
        ("eval tiny.toml --split train", "--split"),
        ("inspect absent.h5", "absent.h5"),
    ],
)
def test_a_wrong_command_line_exits_2_and_names_the_fault(workspace, command, named):
    result = megatrain(*command.split(), cwd=workspace.folder, status=WRONG_INPUT)
    assert named in result.stderr
    assert result.stdout == ""


def test_a_word_or_a_run_folder_in_place_of_a_file_is_answered_with_what_would_work(workspace, baseline):
    def refusal(*arguments) -> str:
        return megatrain(*arguments, status=WRONG_INPUT, cwd=workspace.folder).stderr

    run = baseline()
    assert "train: is neither a config file nor a command" in refusal("train", workspace.config)
    assert f"Name its config, {run.folder / 'config.toml'}." in refusal("eval", run.folder)
    assert f"such as {run.checkpoint(10)}." in refusal("inspect", run.folder)
