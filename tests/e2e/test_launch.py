"""How the program meets its launcher, its cores and its paths."""

import math
import os
import re
from pathlib import Path

import pytest

from agreement import assert_runs_bit_equal, assert_runs_match
from jobs import running, status_of
from program import inspect, mpirun
from workspace import Workspace


def one_cpu_a_core() -> list[int]:
    cores = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        cores.setdefault(Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text(), cpu)
    return list(cores.values())


def on_cores(count: int) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, one_cpu_a_core()[:count]))]


def usable_cores() -> float:
    limit = Path("/sys/fs/cgroup/cpu.max")
    quota, period = limit.read_text().split() if limit.exists() else ("max", "")
    return min(len(one_cpu_a_core()), math.inf if quota == "max" else int(quota) / int(period))


needs_two_cores = pytest.mark.skipif(usable_cores() < 2, reason="it needs two cores")


@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "PMI_SIZE"])
def test_a_launch_of_many_worlds_of_one_is_refused_with_the_cure_before_any_file_is_written(workspace, run, variable):
    message = run.refusal(env={variable: "4"})
    assert f"started 4 processes ({variable})" in message
    assert "--mpi=pmix" in message
    assert set(workspace.folder.iterdir()) == {workspace.config, workspace.fasta}


def test_a_lone_process_in_a_batch_script_for_many_tasks_trains(run, baseline):
    run.train(env={"SLURM_NTASKS": "4", "SLURM_PROCID": "0"})
    assert_runs_bit_equal(run, baseline())


@needs_two_cores
@pytest.mark.parametrize(
    ("launcher", "env", "threads"),
    [
        pytest.param(on_cores(1), {}, 1, id="alone on one core"),
        pytest.param(on_cores(2), {}, 2, id="alone on two cores"),
        pytest.param(on_cores(2), {"OMP_PROC_BIND": "true"}, 2, id="alone on two cores that OpenMP binds"),
        pytest.param(on_cores(2), {"OMP_NUM_THREADS": "3"}, 3, id="told a number"),
        pytest.param(mpirun(1, "--bind-to", "core"), {}, 1, id="one rank bound to a core"),
        pytest.param(mpirun(1, "--bind-to", "none", *on_cores(2)), {}, 2, id="one rank on two cores"),
        pytest.param(mpirun(2, "--bind-to", "none", *on_cores(2)), {}, 1, id="two ranks sharing two cores"),
        pytest.param(mpirun(3, "--bind-to", "none", *on_cores(2)), {}, 1, id="three ranks sharing two cores"),
    ],
)
def test_threads_follow_the_cores_that_a_rank_has_and_change_no_result(run, baseline, launcher, env, threads):
    told = run.train(launcher=launcher, env=env)
    assert re.findall(r"(\d+) threads? each", told) == [str(threads)]
    assert_runs_match(run, baseline())


@needs_two_cores
def test_cores_that_the_launcher_leaves_idle_are_pointed_out(run):
    assert "--bind-to none" in run.train(launcher=mpirun(1, "--bind-to", "core"))


@pytest.mark.parametrize(
    "folder",
    ['my "protein" runs, 100% {é}', "nfs:2027-01-02T03:04", "/".join(["long" * 25] * 4)],
    ids=["spaces and signs", "colons", "over 256 characters"],
)
def test_an_awkward_path_trains_resumes_and_is_inspected_on_two_ranks(tmp_path, baseline, folder):
    run = Workspace(tmp_path / folder).run("run")
    run.train_until(4, ranks=2)
    assert "Resuming after step 4" in run.train(ranks=2)
    assert_runs_bit_equal(run, baseline(ranks=2))
    assert inspect(run.checkpoint(10).relative_to(tmp_path), cwd=tmp_path, ranks=2)["step"] == 10


def test_a_lone_job_needs_no_temporary_folder_that_another_could_remove(run):
    run.train(env={"TMPDIR": "/proc"})
    assert status_of(run) == ("finished", 10)


def test_two_jobs_on_one_machine_do_not_disturb_each_other(workspace, baseline):
    first, second = (workspace.run(name, "checkpoint.every=1") for name in ("first", "second"))
    with running(first, ranks=2) as one, running(second, ranks=2) as other:
        one.end(0)
        other.end(0)
    for run in (first, second):
        assert_runs_bit_equal(run, baseline(ranks=2))
