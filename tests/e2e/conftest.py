"""End-to-end tests: the real program, under real MPI ranks, on real files.

MEGATRAIN               the program (default: build/megatrain)
MPIEXEC                 Open MPI's launcher (default: mpirun)
MEGATRAIN_TEST_DEVICE   where the tiny config trains: cpu (the default) or cuda
MEGATRAIN_DRAWS         how many random runs to try on random layouts (default: 24)
MEGATRAIN_FIRST_DRAW    the seed of the first, to cut a long sweep in pieces (default: 0)
MEGATRAIN_RANKS         the ranks of the largest launch, a multiple of 4 (default: 12)
"""

import pytest

pytest.register_assert_rewrite("agreement", "program", "workspace")

from workspace import Run, Workspace  # noqa: E402


@pytest.fixture
def workspace(tmp_path) -> Workspace:
    return Workspace(tmp_path)


@pytest.fixture
def run(workspace) -> Run:
    """The tiny config's run, not yet started."""
    return workspace.run("run")


@pytest.fixture(scope="session")
def baseline(tmp_path_factory):
    """Gives the finished, uninterrupted run with some settings. Tests share these runs, so they only read them."""
    workspace = Workspace(tmp_path_factory.mktemp("baselines"))
    runs = {}

    def finished(*settings: str, ranks: int = 1) -> Run:
        if (settings, ranks) not in runs:
            run = workspace.run(f"run-{len(list(workspace.folder.iterdir()))}", *settings)
            run.train(ranks=ranks)
            runs[settings, ranks] = run
        return runs[settings, ranks]

    return finished


@pytest.fixture(scope="session")
def initial_weights(baseline):
    """Of the tiny config, on one rank. A step at a rate of 0 leaves their values as they were."""
    return baseline("run.steps=1", "optimizer.lr=0").tensors(1, "model")
