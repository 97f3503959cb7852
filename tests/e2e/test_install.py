"""`cmake --install`, and the installed files on their own."""

import os
import re
import subprocess

import pytest

from program import HANG_SECONDS, OPEN_MPI_SETTINGS, PROGRAM, REPOSITORY, STOPPED_EARLY

pytestmark = pytest.mark.skipif(
    not (PROGRAM.parent / "cmake_install.cmake").exists(), reason="the program is not in a build folder"
)


def test_an_installed_job_script_trains_the_installed_example(workspace):
    prefix = workspace.folder / "it's my {prefix}"
    subprocess.run(["cmake", "--install", PROGRAM.parent, "--prefix", prefix], check=True, stdout=subprocess.DEVNULL)
    share = prefix / "share/megatrain"
    assert sorted(os.listdir(share / "docs")) == sorted(os.listdir(REPOSITORY / "docs"))
    script = (share / "scripts/lsf/mpirun.bsub").read_text()
    assert str(REPOSITORY) + "/" not in script
    settings = '"$MEGATRAIN_CONFIG" run.device=cpu run.stop_at=3 batch.sequences=4'
    job = workspace.write("job", re.sub(r"(?m)^arguments=.*", f"arguments=({settings})", script))

    env = {name: value for name, value in os.environ.items() if name != "MEGATRAIN"} | OPEN_MPI_SETTINGS
    env |= {"LSB_JOBID": "1", "LSB_DJOB_NUMPROC": "1", "MEGATRAIN_CONFIG": str(share / "examples/protein.toml")}
    env["BASH_FUNC_bsub%%"] = "() { false; }"  # a failure must not reach a real LSF
    installed = sorted(prefix.rglob("*"))
    result = subprocess.run(
        ["bash", job], cwd=workspace.folder, env=env, capture_output=True, text=True, timeout=HANG_SECONDS
    )
    assert result.returncode == STOPPED_EARLY, result.stderr
    assert workspace.run("runs/protein").saved_steps() == [3]
    assert sorted(prefix.rglob("*")) == installed
