"""A real Slurm of one node on loopback, with its own folder, ports, socket and key."""

import getpass
import ipaddress
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from jobs import wait_until
from program import HANG_SECONDS, OPEN_MPI_SETTINGS

CONFIG = """\
ClusterName=test
SlurmctldHost={host}({address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge,cred_expire=5  # which is how long a requeued job waits
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
TmpFS={folder}
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SchedulerType=sched/builtin
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SelectType=select/linear
SlurmdParameters=config_overrides
NodeName={host} NodeAddr={address} CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


class CannotStartError(Exception):
    pass


class Slurm:
    def __init__(self, config: Path):
        # Those of a job that the tests run in would lead the commands to another Slurm.
        ours = {
            k: v for k, v in os.environ.items() if not k.startswith(("SLURM", "SBATCH", "SRUN", "SQUEUE", "SCANCEL"))
        }
        self.env = {**OPEN_MPI_SETTINGS, **ours, "SLURM_CONF": str(config)}

    def __call__(self, *command: str | Path, **options) -> str:
        return subprocess.check_output(command, env=self.env, text=True, timeout=HANG_SECONDS, **options).strip()

    def field(self, job: str, name: str) -> str:
        return self("squeue", "--noheader", "--states=all", f"--jobs={job}", f"--Format={name}")

    def wait_for_end(self, job: str) -> str:
        wait_until(lambda: self.field(job, "State") not in ("PENDING", "RUNNING", "COMPLETING"), pause=0.2)
        return self.field(job, "State")


@contextmanager
def private_slurm() -> Iterator[Slurm]:
    daemons = {
        name: shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") for name in ("munged", "slurmctld", "slurmd")
    }
    if not all(daemons.values()) or not shutil.which("sbatch"):
        raise CannotStartError("slurmctld, slurmd, slurm-client and munge are not all installed")
    host = socket.gethostname()
    try:
        address = socket.gethostbyname(host)  # which is where Slurm listens
    except OSError as error:
        raise CannotStartError(f"the name {host} has no address: {error}") from error
    if not ipaddress.ip_address(address).is_loopback:
        raise CannotStartError(f"the name {host} is not a loopback address")

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))  # short, for its sockets
        with socket.create_server((address, 0)) as one, socket.create_server((address, 0)) as other:
            ports = [one.getsockname()[1], other.getsockname()[1]]
        config, key, log = folder / "slurm.conf", folder / "key", folder / "log"
        settings = {"host": host.split(".")[0], "address": address, "ports": ports, "user": getpass.getuser()}
        config.write_text(CONFIG.format(folder=folder, **settings))
        key.touch(0o600)
        key.write_bytes(os.urandom(128))
        for name in ("state", "spool"):
            (folder / name).mkdir()
        slurm, output = Slurm(config), stack.enter_context(log.open("a"))

        def start(name: str, *options: str) -> None:
            daemon = subprocess.Popen(
                [daemons[name], *options], env=slurm.env, cwd=folder, stdout=output, stderr=output
            )
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)

        try:
            files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
            start("munged", "--foreground", "--force", f"--socket={folder}/munge", *files)
            wait_until((folder / "munge").exists, 10)
            start("slurmctld", "-D", "-i")
            start("slurmd", "-D")
            wait_until(lambda: slurm("sinfo", "--noheader", "--format=%T") == "idle", 20, pause=0.1)
        except (TimeoutError, subprocess.SubprocessError) as error:
            raise CannotStartError(log.read_text()[-2000:]) from error
        try:
            yield slurm
        finally:
            for job in slurm("squeue", "--noheader", "--format=%A").split():
                slurm("scancel", "--full", "--signal=KILL", job)
                slurm.wait_for_end(job)
