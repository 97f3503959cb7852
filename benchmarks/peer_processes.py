"""Runs pytorch_peer.py in processes of its own. Most fork from one that has done the slow imports."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from processes import TCMALLOC
from workloads import Sample, Workload

FROM_SERVER = multiprocessing.get_context("forkserver")
SETTINGS = {"GLOO_SOCKET_IFNAME": "lo"} | ({"LD_PRELOAD": TCMALLOC} if TCMALLOC else {})


@dataclass
class PeerRun:
    workload: Workload
    steps: list[list[Sample]]
    precision: str
    device: str
    micro_tokens: int
    compiled: bool
    processes: int
    threads: int  # of each process
    meeting_place: Path  # a file that the processes make


class Steps(NamedTuple):
    seconds: list[float]  # of each
    peak_bytes: int  # resident on the host


def version_in_child() -> str:
    import torch
    import transformers

    return f"PyTorch {torch.__version__} with Transformers {transformers.__version__}"


def start_server() -> str:
    """Gives the peer's version, once the imports are done. Its environment is this process's as of now."""
    multiprocessing.set_forkserver_preload(["transformers.models.gpt_neo.modeling_gpt_neo", "torch._dynamo"])
    with mock.patch.dict(os.environ, SETTINGS), ProcessPoolExecutor(1, FROM_SERVER) as pool:
        return pool.submit(version_in_child).result() + (" and tcmalloc" if TCMALLOC else "")


def train_in_child(run: PeerRun, rank: int) -> Steps:
    import pytorch_peer

    return pytorch_peer.train(run, rank)


def run_peer(run: PeerRun) -> Steps:
    """The memory is summed over the processes. A fork's lacks the pages of libraries that only the imports read.
    Compiling takes far longer than those, so there the process starts afresh."""
    context = multiprocessing.get_context("spawn") if run.compiled else FROM_SERVER
    run.meeting_place.unlink(missing_ok=True)
    with mock.patch.dict(os.environ, SETTINGS), ProcessPoolExecutor(run.processes, context) as pool:
        results = list(pool.map(train_in_child, [run] * run.processes, range(run.processes)))
    return Steps(results[0].seconds, sum(result.peak_bytes for result in results))
