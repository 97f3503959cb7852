"""`megatrain embed`, against Transformers' hidden states."""

import json

import h5py
import numpy as np
import pytest

from id_files import END, VOCAB, random_documents, write_indexed
from inference import embed, hidden_states, refusal, saved_model, saved_protein_model
from program import GUARDED, megatrain
from proteins import ESM, fasta, random_proteins

CONTEXT = 42
PROTEINS = random_proteins(9, longest=CONTEXT - 2)


def assert_close(actual, expected) -> None:
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def states_of(model, protein: str, layer: int = -1) -> np.ndarray:
    return hidden_states(model, [ESM.begin, *ESM.encode(protein), ESM.end], layer)


@pytest.fixture(scope="module")
def esm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("esm")
    return folder, saved_protein_model(folder, "esm", CONTEXT)


@pytest.mark.parametrize(
    ("family", "layer"),
    [("gpt2", 0), ("gpt_neo", 1), ("llama", 2), ("llama", -2), ("bart", -1), ("bart", 0), ("roberta", 1)],
)
def test_each_token_gets_the_hidden_state_of_transformers(tmp_path, family, layer):
    model = saved_model(tmp_path, family)
    start = [0] if family == "roberta" else []
    documents = [start + document for document in random_documents(5, range(4, VOCAB), END)]
    found = embed(tmp_path, write_indexed(tmp_path / "ids", documents), "--pool=none", f"--layer={layer}")
    assert found["offsets"].tolist() == np.cumsum([0, *map(len, documents)]).tolist()
    assert_close(found["embeddings"], np.concatenate([hidden_states(model, ids, layer) for ids in documents]))


@pytest.mark.parametrize(
    ("options", "pool", "launch"),
    [
        ([], lambda states: states[1:-1].mean(0, keepdims=True), {"ranks": 3}),
        (["--special-tokens=keep"], lambda states: states.mean(0, keepdims=True), {"env": GUARDED}),
        (["--pool=cls"], lambda states: states[:1], {}),
        (["--pool=none"], lambda states: states[1:-1], {"ranks": 3}),
    ],
)
def test_a_protein_is_pooled_over_its_residues(esm, workspace, options, pool, launch):
    workspace.use_proteins(PROTEINS)
    found = embed(esm[0], workspace.fasta, *options, **launch)
    assert found["names"].tolist() == [f"protein{i}".encode() for i in range(len(PROTEINS))]
    assert_close(found["embeddings"], np.concatenate([pool(states_of(esm[1], protein)) for protein in PROTEINS]))


def test_a_protein_longer_than_the_model_is_embedded_whole_in_pieces(esm, workspace):
    (protein,) = random_proteins(1, shortest=100, longest=100)
    workspace.use_proteins([PROTEINS[0], protein])
    pieces = [states_of(esm[1], part) for part in (protein[:34], protein[34:67], protein[67:])]
    residues = np.concatenate([states[1:-1] for states in pieces])
    assert_close(embed(esm[0], workspace.fasta)["embeddings"][1], residues.mean(0))
    assert_close(embed(esm[0], workspace.fasta, "--pool=cls")["embeddings"][1], np.mean([x[0] for x in pieces], 0))
    found = embed(esm[0], workspace.fasta, "--pool=none", "--special-tokens=keep")
    assert_close(found["embeddings"][found["offsets"][1] :], [pieces[0][0], *residues, pieces[2][-1]])
    said = megatrain("embed", esm[0], workspace.fasta, "--output", workspace.folder / "new/folder.h5", ranks=3).stderr
    assert f"1 sequence is longer than the model's {CONTEXT} tokens" in said


def test_many_rounds_keep_names_and_rows_in_order(esm, workspace):
    kinds = ["M", "KV", "WYA"]
    order = np.random.default_rng(0).integers(3, size=9000)
    lines = (json.dumps({"name": f"é\t{i}", "text": kinds[kind]}) for i, kind in enumerate(order))
    found = embed(esm[0], workspace.write("many.jsonl", "\n".join(lines)), "--pool=none", "--layer=0", ranks=2)
    states = [states_of(esm[1], kind, 0)[1:-1] for kind in kinds]
    assert [name.decode() for name in found["names"]] == [f"é\t{i}" for i in range(len(order))]
    assert np.diff(found["offsets"]).tolist() == (order + 1).tolist()
    assert_close(found["embeddings"], np.concatenate([states[kind] for kind in order]))


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_16_bits_come_close(esm, workspace, precision):
    workspace.use_proteins(PROTEINS)
    expected = np.array([states_of(esm[1], protein)[1:-1].mean(0) for protein in PROTEINS])
    error = embed(esm[0], workspace.fasta, f"--precision={precision}")["embeddings"] - expected
    assert 1e-5 < np.linalg.norm(error) / np.linalg.norm(expected) < 0.02


def test_only_earlier_embeddings_are_replaced_and_only_by_whole_ones(baseline, workspace):
    checkpoint = workspace.write("model.h5", baseline().checkpoint(10).read_bytes())
    output = workspace.folder / "embeddings.h5"
    assert embed(checkpoint, workspace.fasta, ranks=2)["embeddings"].shape == (50, 48)
    with h5py.File(output) as file:
        assert (file.attrs["format_version"], file.attrs["layer"], file.attrs["pool"]) == (1, 2, b"mean")
    bad = workspace.write("bad.fasta", fasta([*PROTEINS, "MK?"]))
    before = workspace.snapshot()
    for taken in (checkpoint, workspace.fasta):
        assert "is left alone" in refusal("embed", checkpoint, workspace.fasta, "--output", taken)
    assert "bad.fasta:20" in refusal("embed", checkpoint, bad, "--output", output, ranks=2)
    assert "up to 2" in refusal("embed", checkpoint, workspace.fasta, "--output", output, "--layer=3")
    assert workspace.snapshot() == before
