"""Runs on small corpora of ids, and their first samples."""

from id_files import random_documents, write_dictionary, write_indexed
from workspace import NO_VALIDATION, Run, Workspace

END = 99
DOCUMENTS = random_documents(40, range(4, 90), END)
CAUSAL = ("model.preset=gpt2", "data.seq_len=16")
SEQ2SEQ = ("model.preset=bart-base",)
IN_ORDER = ("data.shuffle=false", NO_VALIDATION, "batch.sequences=1")


def first(run: Run, count: int, *settings: str) -> list[dict]:
    samples = run.batches(1, count, "batch.sequences=1", *settings)
    return [{key: value for key, value in sample.items() if key != "step"} for sample in samples]


def causal_run(workspace: Workspace) -> Run:
    return workspace.run("run", *CAUSAL, f"data.train={write_indexed(workspace.folder / 'ids', DOCUMENTS)}")


def translation_run(workspace: Workspace) -> Run:
    """A fairseq folder whose source has 14 ids and whose target has 10."""
    for language, words, seed in (("de", "abcdefghij", 1), ("en", "ABCDEF", 2)):
        for split, count in (("train", 20), ("valid", 5)):
            documents = random_documents(count, range(4, 4 + len(words)), 2, longest=9, seed=seed)
            write_indexed(workspace.folder / f"de-en/{split}.de-en.{language}", documents, megatron=False)
        write_dictionary(workspace.folder / f"de-en/dict.{language}.txt", words)
    return workspace.run("run", *SEQ2SEQ, "data.train=de-en")
