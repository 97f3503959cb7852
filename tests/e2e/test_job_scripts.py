"""The job scripts' rules against stand-ins for the schedulers."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from agreement import assert_runs_bit_equal
from jobs import wait_until
from program import FAILED, FINISHED, HANG_SECONDS, PROGRAM, REPOSITORY, STOPPED_EARLY, WRONG_INPUT
from shell_scripts import AWKWARD_NAME, assert_saves_on_signal, started_script, write_program
from workspace import TINY_CONFIG, Workspace

SCRIPTS = ["slurm/train.sbatch", "lsf/jsrun.bsub", "lsf/mpirun.bsub"]

# The queue is a file with the next job's script, and one with its environment.
STAND_INS = {
    "bsub": '[[ $* == "-w ended($LSB_JOBID)" ]] && cat >queued && export -p >queued-environment',
    "scontrol": '[[ $* == "requeue 7" ]] && cp job queued',
    "squeue": 'if [[ $* == *%T ]]; then echo "7 ${STATE:-RUNNING}"; else echo "7 ${END:-N/A}"; fi',
    "srun": 'shift 2 && exec "$@"',
    "jsrun": 'shift 10; trap "" USR1 URG; "$@" & echo $! >rank; wait $!',  # it passes no signal on
    "jskill": '[[ $1 == --signal && $3 == all ]] && kill "-$2" "$(<rank)"',
}

# Each job acts out one line of a file: the exit status, and what the program says of itself.
ACTOR = """
read -r status line <ends && sed -i 1d ends
[[ -z $line ]] || echo "$line" >"$MEGATRAIN_STATUS"
exit "$status"
"""


class Scheduler:
    def __init__(self, folder: Path, script: str):
        self.run = Workspace(folder).run("runs/my run")
        self.folder, self.jobs, self.tools = folder, 0, folder.parent / "tools"
        self.config = self.run.workspace.write("my run.toml", TINY_CONFIG)
        for name, text in STAND_INS.items():
            write_program(self.tools / name, text)
        shutil.copy(REPOSITORY / "scripts" / script, folder / "queued")
        (folder / "queued-environment").touch()
        self.env = {
            "PATH": f"{self.tools}:{os.environ['PATH']}",
            "MEGATRAIN": str(PROGRAM),
            "MEGATRAIN_SCRIPTS": str(REPOSITORY / "scripts"),
            "MEGATRAIN_CONFIG": str(self.config),
            **({"SLURM_JOB_ID": "7"} if "slurm" in script else {"LSB_DJOB_NUMPROC": "2"}),
        }

    def act_out(self, *ends: str) -> None:
        (self.folder / "ends").write_text("".join(f"{end}\n" for end in ends))
        write_program(self.tools / "mpirun", 'shift 7 && exec "$@"')
        self.env["MEGATRAIN"] = str(write_program(self.folder / "the actor", ACTOR))

    def has_a_job(self) -> bool:
        return (self.folder / "queued").exists()

    def start_job(self):
        self.jobs += 1
        (self.folder / "queued").rename(self.folder / "job")
        command = f'source queued-environment && LSB_JOBID={self.jobs} exec bash "$PWD/job" "$1"'
        return started_script(["bash", "-c", command, "bash", self.config], self.folder, self.env)

    def run_jobs(self) -> int:
        """Until none is queued. Gives the last one's status."""
        while self.has_a_job():
            assert self.jobs < 20
            with self.start_job() as job:
                status = job.wait(HANG_SECONDS)
        assert list(self.folder.glob(".megatrain*")) == []
        return status

    def output(self) -> str:
        return (self.folder / "out").read_text()


@pytest.fixture
def folder(tmp_path) -> Path:
    return tmp_path / AWKWARD_NAME


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize(
    ("ends", "status", "last_words"),
    [
        (["0 finished 9"], FINISHED, "has finished"),
        (["137 finished 9"], FINISHED, "has finished"),
        (["2 wrong_input 0"], WRONG_INPUT, "input is wrong"),
        (["2"], WRONG_INPUT, "input is wrong"),
        (["75 stop_at 5"], STOPPED_EARLY, "run.stop_at"),
        (["143 stop_file 5"], STOPPED_EARLY, "STOP file"),
        (["75 time_limit 1", "75 signal 2", "1 stalled 3", "137 running 4", "0 finished 9"], FINISHED, "has finished"),
        (["1", "1 failure 0", "0 running 0"], FAILED, "3 jobs in a row"),
        (["1 failure 4 4"] * 3, FAILED, "3 jobs in a row saved nothing after step 4"),
        (["1", "137 running 4 4", "1 stalled 4 4"], FAILED, "3 jobs in a row saved nothing after step 4"),
        (["75 signal 0"] * 3, STOPPED_EARLY, "3 jobs in a row"),
        (["1 failure 4", "1", "1 failure 4", "1 failure 8", "1 failure 4", "1 failure 8", "1"], FAILED, "after step 8"),
    ],
)
def test_jobs_follow_each_other_only_while_that_can_help(folder, script, ends, status, last_words):
    scheduler = Scheduler(folder, script)
    scheduler.act_out(*ends, "0 finished 99")
    assert (scheduler.run_jobs(), scheduler.jobs) == (status, len(ends))
    assert last_words in scheduler.output().splitlines()[-1]


@pytest.mark.parametrize(("seconds_left", "jobs"), [(3600, 1), (-1, 2)], ids=["cancelled", "out of time"])
def test_a_job_that_slurm_is_ending_is_requeued_only_for_its_time_limit(folder, seconds_left, jobs):
    scheduler = Scheduler(folder, SCRIPTS[0])
    scheduler.act_out("143 running 4", "0 finished 9")
    scheduler.env |= {"STATE": "COMPLETING", "END": str(int(time.time()) + seconds_left)}
    scheduler.run_jobs()
    assert scheduler.jobs == jobs


def test_the_end_time_that_slurm_gave_stands_if_squeue_fails(folder):
    scheduler = Scheduler(folder, SCRIPTS[0])
    write_program(scheduler.tools / "squeue", "exit 1")
    write_program(scheduler.tools / "srun", 'echo "it ends at $SLURM_JOB_END_TIME."')
    scheduler.env["SLURM_JOB_END_TIME"] = "4000000000"
    scheduler.run_jobs()
    assert "it ends at 4000000000." in scheduler.output()


def test_a_launcher_that_lingers_after_a_stall_is_killed_and_the_job_requeued(folder):
    scheduler = Scheduler(folder, SCRIPTS[2])
    scheduler.act_out("1 stalled 4", "0 finished 9")
    write_program(scheduler.tools / "mpirun", 'shift 7 && "$@" || sleep 600')
    scheduler.run.workspace.write(
        "queued", (folder / "queued").read_text().replace("\ntrain ", "\nlinger_seconds=0\ntrain ")
    )
    assert (scheduler.run_jobs(), scheduler.jobs) == (FINISHED, 2)


def test_a_refusal_to_requeue_is_the_last_thing_said(folder):
    scheduler = Scheduler(folder, SCRIPTS[1])
    scheduler.act_out("75 signal 4")
    write_program(scheduler.tools / "bsub", "exit 255")
    assert scheduler.run_jobs() == STOPPED_EARLY
    assert "Submit the job again" in scheduler.output().splitlines()[-1]


@pytest.mark.parametrize("variable", ["MEGATRAIN", "MEGATRAIN_SCRIPTS", "MEGATRAIN_CONFIG"])
def test_a_wrong_path_is_named_and_not_requeued(folder, variable):
    scheduler = Scheduler(folder, SCRIPTS[1])
    scheduler.env[variable] = "no such.toml"
    assert (scheduler.run_jobs(), scheduler.jobs) == (WRONG_INPUT, 1)
    assert "no such.toml" in scheduler.output()


@pytest.mark.parametrize(("script", "ranks"), [(SCRIPTS[1], 1), (SCRIPTS[2], 2)])
def test_lsfs_warning_makes_a_job_save_and_the_next_finishes_bit_equal(folder, baseline, script, ranks):
    scheduler = Scheduler(folder, script)
    scheduler.config.write_text(TINY_CONFIG.replace("steps = 10", "steps = 200"))
    with scheduler.start_job() as job:
        wait_until(lambda: "step 1/" in scheduler.output() or job.poll() is not None)
        job.send_signal(signal.SIGURG)
        assert job.wait(HANG_SECONDS) == STOPPED_EARLY, scheduler.output()
    assert (scheduler.run_jobs(), scheduler.jobs) == (FINISHED, 2)
    assert "Stopped by SIGUSR1" in scheduler.output()
    assert_runs_bit_equal(scheduler.run, baseline("run.steps=200", ranks=ranks))


@pytest.mark.parametrize("script", ["slurm/scale.sbatch", "lsf/scale.bsub"])
def test_a_scaling_study_takes_one_job_and_gives_the_programs_status(folder, script):
    scheduler = Scheduler(folder, script)
    scheduler.config.write_text(f'{TINY_CONFIG}[parallel]\nmachine = "cpu"\n')
    assert (scheduler.run_jobs(), scheduler.jobs) == (FINISHED, 1), scheduler.output()
    assert "Strong scaling" in scheduler.output()
    assert sorted(os.listdir(scheduler.run.folder)) == ["scaling.csv", "scaling.svg"]

    scheduler.config.unlink()
    (folder / "job").rename(folder / "queued")
    assert (scheduler.run_jobs(), scheduler.jobs) == (WRONG_INPUT, 2)


def test_bkill_makes_a_job_save_and_ends_the_run(folder):
    scheduler = Scheduler(folder, SCRIPTS[2])
    scheduler.config.write_text(TINY_CONFIG.replace("steps = 10", "steps = 1000000"))
    with scheduler.start_job() as job:
        assert_saves_on_signal(job, scheduler.run, signal.SIGINT)
    assert not scheduler.has_a_job()
