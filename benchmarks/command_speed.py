"""Times whole commands beside Transformers, on published models. docs/benchmarks.md has the method."""

import argparse
import gzip
import json
import re
import shutil
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import huggingface_hub.utils

from processes import CORES, TCMALLOC, run_together
from timing import Timeline, median_seconds, memory_for, time_command

HERE = Path(__file__).resolve().parent
GPT, ROBERTA, ESM = "distilbert/distilgpt2", "FacebookAI/roberta-base", "facebook/esm2_t6_8M_UR50D"


@dataclass
class Case:
    title: str
    model: str
    lines: list[str]
    method: str
    options: dict[str, float] = field(default_factory=dict)


class Megatrain:
    """Does a case in a folder of its own."""

    def __init__(self, args: argparse.Namespace, case: Case, model: str, lines: Path) -> None:
        self.args, self.case, self.model, self.lines = args, case, model, lines
        self.config, self.run, self.steps = lines.with_name("config.toml"), lines.with_name("run"), 0
        self.config.write_text(
            f"[run]\ndir = 'run'\nsteps = 1\ndevice = '{args.device}'\nprecision = '{args.precision}'\n"
            f"[model]\nfrom = {json.dumps(model)}\n[batch]\nsequences = 1\n[checkpoint]\nkeep = 1\n"
            "[data]\ntrain = 'lines.txt'\ndocuments = 'line'\nsamples = 'documents'\nvalid_fraction = 0\n"
        )

    def call(self, *arguments: str | Path, cue: str = "") -> Timeline:
        return time_command([self.args.megatrain, *arguments], memory_for(self.case.method), cue)

    def train(self, cue: str = "") -> Timeline:
        self.steps += 1
        return self.call(self.config, f"run.steps={self.steps}", cue=cue)

    def infer(self, command: str, *arguments: str | Path) -> float:
        hardware = f"--device={self.args.device}", f"--precision={self.args.precision}"
        return self.call(command, self.model, *arguments, *hardware).seconds

    def seconds(self) -> float:
        if self.case.method in ("resume", "eval", "export") and self.steps == 0:
            self.train()
        match self.case.method:
            case "generate":
                names = {"tokens": ["--max-tokens", "--min-tokens"], "beams": ["--beams"], "top_p": ["--top-p"]}
                options = [f"{name}={value}" for key, value in self.case.options.items() for name in names[key]]
                return self.infer("generate", f"--input={self.lines}", *options)
            case "embed":
                return self.infer("embed", self.lines, f"--output={self.lines.with_suffix('.h5')}")
            case "score" | "scan":
                return self.infer("score", self.lines, *(["--scan"] if self.case.method == "scan" else []))
            case "start":
                shutil.rmtree(self.run, ignore_errors=True)
                self.steps = 0
                return self.train().seconds_to("step 1/")
            case "resume":
                return self.train().seconds_to(f"step {self.steps}/")
            case "save":
                return float(re.findall(r"saved in ([\d.]+)s", self.train(f"step {self.steps + 1}/").text)[0])
            case "eval":
                return self.call("eval", self.config, f"data.valid={self.lines}").seconds
            case _:
                shutil.rmtree(self.run / "exported", ignore_errors=True)
                return self.call("export", self.run, self.run / "exported").seconds


def cases() -> list[Case]:
    words = (HERE.parent / "LICENSE").read_text().split()

    def texts(count: int, shortest: int, longest: int) -> list[str]:
        return [" ".join(words[i * 37 % 1300 :][: shortest + i * 13 % (longest - shortest + 1)]) for i in range(count)]

    records = gzip.decompress((HERE.parent / "examples/data/proteins.fasta.gz").read_bytes()).decode().split(">")[1:]
    proteins = [protein for record in records if len(protein := "".join(record.splitlines()[1:])) <= 1022]
    return [
        Case("generate: 1 prompt, 200 tokens", GPT, texts(1, 12, 12), "generate", {"tokens": 200}),
        Case("generate: 64 prompts, 48 tokens", GPT, texts(64, 5, 30), "generate", {"tokens": 48}),
        Case("generate: 8 prompts, 64 tokens, top-p", GPT, texts(8, 5, 30), "generate", {"tokens": 64, "top_p": 0.9}),
        Case("generate: 8 prompts, 48 tokens, 4 beams", GPT, texts(8, 5, 30), "generate", {"tokens": 48, "beams": 4}),
        Case("embed: 1 text", ROBERTA, texts(1, 100, 100), "embed"),
        Case("embed: 128 texts", ROBERTA, texts(128, 10, 100), "embed"),
        Case("embed: 200 proteins", ESM, proteins[:200], "embed"),
        Case("score: 1 text", GPT, texts(1, 100, 100), "score"),
        Case("score: 128 texts", GPT, texts(128, 10, 100), "score"),
        Case("score: a scan of 250 residues", ESM, [max(proteins, key=len)[:250]], "scan"),
        Case("train: to the end of step 1", GPT, texts(1, 100, 100), "start"),
        Case("train: a save, on disk", GPT, texts(1, 100, 100), "save"),
        Case("train: a resume and one step", GPT, texts(1, 100, 100), "resume"),
        Case("eval: 64 texts", GPT, texts(64, 10, 100), "eval"),
        Case("export", GPT, texts(1, 100, 100), "export"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megatrain", type=Path, default=HERE.parent / "build" / "megatrain")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--only", default="", help="run the cases whose title has a match of this pattern")
    args = parser.parse_args()
    huggingface_hub.utils.disable_progress_bars()
    chosen = [case for case in cases() if re.search(args.only, case.title)]
    hardware = {"device": args.device, "precision": args.precision}
    ours, jobs = [], []
    with tempfile.TemporaryDirectory() as folder:
        for number, case in enumerate(chosen):
            model = huggingface_hub.snapshot_download(case.model, allow_patterns=["*.json", "*.txt", "*.safetensors"])
            Path(model, "model.safetensors").read_bytes()  # both sides find it in the page cache
            lines = Path(folder, str(number), "lines.txt")
            lines.parent.mkdir()
            lines.write_text("\n".join(case.lines))
            megatrain = Megatrain(args, case, model, lines)
            ours.append(median_seconds(megatrain.seconds))
            shutil.rmtree(megatrain.run, ignore_errors=True)
            jobs.append(({"folder": model, "lines": str(lines)} | hardware, case.method, case.options))
        Path(folder, "jobs.json").write_text(json.dumps(jobs))
        command = [sys.executable, str(HERE / "command_peer.py"), f"{folder}/jobs.json", str(time.time())]
        peer = json.loads(run_together([command], {"LD_PRELOAD": TCMALLOC} if TCMALLOC else {})[0].splitlines()[-1])

    place = f"{CORES} cores" if args.device == "cpu" else "one GPU"
    print(f"{args.precision}, {place}. Python and its imports take {peer['start_up']:.1f} s more than is shown.")
    print(f"{'':42} {'':17} {'megatrain':>10} {'Transformers':>13} {'ratio':>6} {'with imports':>13}")
    for case, own, theirs in zip(chosen, ours, peer["seconds"], strict=True):
        ratios = f"{theirs / own:6.2f} {(theirs + peer['start_up']) / own:13.2f}"
        print(f"{case.title:42} {Path(case.model).name:17} {own:8.2f} s {theirs:11.2f} s {ratios}")


if __name__ == "__main__":
    main()
