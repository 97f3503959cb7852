"""Times the saving of roberta-base with its optimizer state, beside a plain collective HDF5 write of the same size."""

import argparse
import re
import tempfile
from pathlib import Path
from statistics import median

from processes import AS_ROOT, REPOSITORY
from timing import time_command

CACHE_BYTES = 1300 * 10**6  # room for the whole file
STEPS_BETWEEN_SAVES = 4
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


def measure(folder: Path, options: argparse.Namespace) -> dict[str, float]:
    def launch(cue: str, *command: str | Path) -> str:
        mpirun = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", str(options.ranks)]
        return time_command([*mpirun, *command], CACHE_BYTES, cue, AS_ROOT).text

    (folder / "save.toml").write_text(CONFIG)
    (folder / "proteins.fasta").write_text("".join(f">{i}\n{'MKTAYIAKQR' * 12}{'A' * i}\n" for i in range(8)))
    told = launch(
        f"step {2 * STEPS_BETWEEN_SAVES}/", options.build / "megatrain", folder / "save.toml", *options.settings
    )
    beside, last = re.findall(r"saved in ([\d.]+)s, with training paused for ([\d.]+)s", told)
    size = max(path.stat().st_size for path in folder.glob("run/checkpoints/*.h5"))
    plain = launch("ready", options.build / "plain_write", folder / "plain.h5", str(size))
    written, on_disk = map(float, plain.split()[-2:])
    return {
        "file, GB": size / 1e9,
        "training pauses, s": float(beside[1]),
        "on disk while training goes on, s": float(beside[0]),
        "on disk after the last step, s": float(last[0]),
        "plain write returns, s": written,
        "plain write is on disk, s": on_disk,
        "last save / plain write": float(last[0]) / on_disk,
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
