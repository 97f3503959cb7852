"""`megatrain scale`."""

import csv
import os
from pathlib import Path
from xml.etree import ElementTree

import pytest

from jobs import running
from program import WRONG_INPUT, megatrain, mpirun
from workspace import Run

SVG = "{http://www.w3.org/2000/svg}"
SPLIT = ("compute_seconds", "communication_seconds", "data_seconds")
BRIEF = ("--warmup=1", "--steps=2")
UNMEASURED = "parallel.machine=cpu"  # measuring this machine takes most of a tiny study's time


def scale(run: Run, *arguments: str, **launch):
    return megatrain("scale", *run.arguments, *BRIEF, *arguments, cwd=run.workspace.folder, **launch)


def rows_in(folder: Path) -> list[dict[str, str]]:
    with (folder / "scaling.csv").open(newline="") as file:
        return list(csv.DictReader(file, strict=True))


def columns(rows: list[dict[str, str]], *names: str) -> list[str]:
    return [" ".join(row[name] for name in names) for row in rows]


def test_a_study_times_both_kinds_on_doubling_counts_and_all_ranks_and_leaves_the_run_alone(workspace, run):
    run.train_until(2)
    before = workspace.snapshot()
    result = scale(run, "data.train=synthetic", "model.vocab=40", "batch.sequences=6", UNMEASURED, ranks=3)
    after = workspace.snapshot()
    assert sorted(path.name for path in after if after[path] != before.get(path)) == ["scaling.csv", "scaling.svg"]
    assert before.keys() < after.keys()

    rows = rows_in(run.folder)
    sizes = ["strong 1 6", "strong 2 6", "strong 3 6", "weak 1 2", "weak 2 4", "weak 3 6"]
    assert columns(rows, "study", "ranks", "sequences") == sizes
    table = [line.split() for line in result.stdout.splitlines() if "ZeRO" in line]
    assert [" ".join(line[:2]) for line in table] == columns(rows, "ranks", "sequences")
    for index, row in enumerate(rows):
        figures = {name: float(value) for name, value in row.items() if name not in ("study", "layout", "skipped")}
        tokens, speed = 64 * figures["sequences"], figures["tokens_per_second"]
        ideal = float(rows[index // 3 * 3]["tokens_per_second"]) * figures["ranks"]
        expected = {
            "seconds": tokens / speed,
            "predicted_seconds": tokens / figures["predicted_tokens_per_second"],
            "ideal_tokens_per_second": ideal,
            "efficiency": speed / ideal,
        }
        assert {name: figures[name] for name in expected} == pytest.approx(expected, rel=1e-4)
        assert sum(figures[name] for name in SPLIT) == pytest.approx(figures["seconds"], rel=1e-4)
        assert (row["layout"], row["skipped"]) == (f"data {row['ranks']} x tensor 1, ZeRO-1", "")

    for panel, study in zip(
        ElementTree.parse(run.folder / "scaling.svg").getroot().findall(f"{SVG}g"), (0, 3), strict=True
    ):
        lines = {line.findtext(f"{SVG}title"): line.find(f"{SVG}polyline") for line in panel.findall(f"{SVG}g")}
        assert list(lines) == ["measured", "predicted", "ideal"]
        drawn = []
        for line, prefix in zip(lines.values(), ("", "predicted_", "ideal_"), strict=True):
            assert line is not None
            heights = [-float(point.split(",")[1]) for point in line.attrib["points"].split()]
            speeds = [float(row[f"{prefix}tokens_per_second"]) for row in rows[study : study + 3]]
            drawn += zip(speeds, heights, strict=True)
        assert [height for _, height in sorted(drawn)] == sorted(height for _, height in drawn)


def test_a_manual_layout_is_timed_on_its_multiples_with_the_same_threads_into_the_folder_given(workspace, run):
    layout = ("parallel.tensor=2", "parallel.zero_shards=3", UNMEASURED)
    scale(run, *layout, "--study=strong", "--output=my study", launcher=mpirun(6, "--bind-to", "none"))
    rows = rows_in(workspace.folder / "my study")
    assert columns(rows, "ranks", "layout") == [
        "2 data 1 x tensor 2, ZeRO-1",
        "4 data 2 x tensor 2, ZeRO-1 over 1 shard",
        "6 data 3 x tensor 2, ZeRO-1",
    ]
    assert len(set(columns(rows, "threads"))) == 1
    assert not run.folder.exists()


def test_an_automatic_layout_is_chosen_for_each_count_and_predicted_from_this_machine(run):
    settings = ("parallel.layout=auto", "parallel.tensor=3", "batch.sequences=1", "--study=weak")
    scale(run, *settings, launcher=mpirun(2, "--bind-to", "none"))
    rows = rows_in(run.folder)
    assert columns(rows, "ranks", "sequences", "skipped") == ["1 1 ", "2 1 "]
    assert rows[0]["layout"].startswith("data 1 x tensor 1")
    assert rows[0]["threads"] == rows[1]["threads"]
    assert all(float(row["predicted_seconds"]) > 0 for row in rows)


def test_fewer_ranks_whose_step_would_take_too_long_are_skipped_with_the_reason(run):
    result = scale(run, "--study=strong", "--longest-step=1e-9", UNMEASURED, ranks=2)
    skipped, timed = rows_in(run.folder)
    assert "--longest-step" in skipped["skipped"]
    assert skipped["skipped"] in result.stdout
    assert (skipped["tokens_per_second"], timed["efficiency"]) == ("", "1")


def test_a_model_that_fits_on_no_count_is_refused_with_each_reason_and_no_file(run):
    huge = ("model.layers=200", "model.hidden=49152", "model.heads=384", "--study=strong")
    result = scale(run, *huge, ranks=2, status=WRONG_INPUT)
    assert result.stderr.count("skipped. Out of memory") == 2
    assert list(run.folder.iterdir()) == []


@pytest.mark.parametrize(
    ("argument", "named"),
    [
        ("--ranks=1,3", "2 ranks"),
        ("--ranks=1,", "--ranks"),
        ("--longest-step=nan", "--longest-step"),
        ("parallel.tensor=3", "does not divide"),
        ("data.train=absent.fasta", "absent.fasta"),
    ],
)
def test_wrong_input_ends_a_study_with_one_message(run, argument, named):
    result = scale(run, argument, ranks=2, status=WRONG_INPUT)
    assert result.stderr.count(named) == 1
    assert result.stdout == ""


def test_ranks_that_are_left_out_sleep(run):
    def ticks(pid: int) -> int:
        return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15]))

    run.arguments = ("scale", *run.arguments, "--ranks=1", "--steps=1000000", UNMEASURED)
    with running(run, ranks=2) as job:
        busy, idle = job.pid_of(0), job.pid_of(1)
        job.wait_for(lambda: list(run.workspace.folder.glob("cache/*.h5")))
        first_busy, first_idle = ticks(busy), ticks(idle)
        job.wait_for(lambda: ticks(busy) - first_busy > os.sysconf("SC_CLK_TCK") / 2)
        assert ticks(idle) - first_idle < (ticks(busy) - first_busy) / 4
