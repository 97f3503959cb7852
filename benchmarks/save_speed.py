"""Times the saving of roberta-base with its optimizer state, beside a plain collective HDF5 write of the same size."""

import argparse
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

REPOSITORY = Path(__file__).resolve().parents[1]
STEPS_BETWEEN_SAVES = 6
CONFIG = f"""\
[run]
dir = "run"
steps = {2 * STEPS_BETWEEN_SAVES}
[model]
preset = "roberta-base"
[data]
train = "proteins.fasta"
valid_fraction = 0
[batch]
sequences = 2
[checkpoint]
every = {STEPS_BETWEEN_SAVES}
"""


def launch(ranks: int, *command: str | Path) -> subprocess.CompletedProcess[str]:
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    mpirun = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", str(ranks)]
    result = subprocess.run([*mpirun, *command], env=os.environ | as_root, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(result.stderr)
    return result


def measure(folder: Path, options: argparse.Namespace) -> dict[str, float]:
    (folder / "save.toml").write_text(CONFIG)
    (folder / "proteins.fasta").write_text("".join(f">{i}\n{'MKTAYIAKQR' * 12}{'A' * i}\n" for i in range(8)))
    told = launch(options.ranks, options.build / "megatrain", folder / "save.toml", *options.settings).stderr
    beside, last = re.findall(r"saved in ([\d.]+)s, with training paused for ([\d.]+)s", told)
    size = max(path.stat().st_size for path in folder.glob("run/checkpoints/*.h5"))
    time.sleep(5)  # on a virtual machine, pages that training has just freed are far quicker to fill than others
    plain = launch(options.ranks, options.build / "plain_write", folder / "plain.h5", str(size))
    written, on_disk = map(float, plain.stdout.split())
    return {
        "file, GB": size / 1e9,
        "training pauses, s": float(beside[1]),
        "on disk while training goes on, s": float(beside[0]),
        "on disk after the last step, s": float(last[0]),
        "plain write returns, s": written,
        "plain write is on disk, s": on_disk,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", help="overrides, such as parallel.tensor=2")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--build", type=Path, default=REPOSITORY / "build")
    parser.add_argument("--folder", type=Path, default=Path(), help="on the disk to measure; it needs 3.2 GB")
    options = parser.parse_args()
    rounds = []
    for _ in range(options.repeats):
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            rounds.append(measure(Path(folder), options))
    for name in rounds[0]:
        values = [one[name] for one in rounds]
        print(f"{name:36}{median(values):6.2f}  ({min(values):.2f} to {max(values):.2f})")


if __name__ == "__main__":
    main()
