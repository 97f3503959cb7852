"""Which proteins a step trains on: order, splits, crops and masks, as `batches` prints them."""

import math
from collections import Counter

import pytest

from proteins import ESM, PROTBERT, fasta, random_proteins, unmasked
from workspace import NO_VALIDATION

WHOLE_PROTEINS = "data.seq_len=100"


def test_batches_prints_what_training_consumes_and_prints_it_once_under_mpirun(run, baseline):
    samples = run.batches(1, 10, ranks=3)
    assert Counter(sample["step"] for sample in samples) == dict.fromkeys(range(1, 11), 7)
    tokens = [sum(len(sample["input"]) for sample in samples if sample["step"] == step) for step in range(1, 11)]
    assert baseline().metric("tokens") == tokens
    assert run.batches(4, 5) == samples[21:35]
    assert not run.folder.exists()


def test_each_epoch_has_every_protein_once_in_a_new_order(workspace, run):
    seen = [unmasked(sample) for sample in run.batches(1, 15, WHOLE_PROTEINS, NO_VALIDATION)]
    first, second = seen[:50], seen[50:100]
    assert sorted(first) == sorted(second) == sorted(workspace.proteins)
    assert workspace.proteins != first != second


def test_without_shuffling_proteins_come_in_file_order_less_those_held_out(workspace, run):
    seen = [unmasked(sample) for sample in run.batches(1, 10, WHOLE_PROTEINS, "data.shuffle=false")]
    kept = [protein for protein in workspace.proteins if protein in seen]
    assert len(kept) == 45
    assert seen == (kept * 2)[:70]


def test_the_held_out_proteins_depend_on_neither_the_seed_nor_the_file_order(workspace, run):
    def trained_on(*settings):
        return {unmasked(sample) for sample in run.batches(1, 10, WHOLE_PROTEINS, *settings)}

    before = trained_on()
    workspace.use_proteins(sorted(workspace.proteins, key=len))
    assert trained_on("run.seed=2") == before


def test_copies_of_a_held_out_protein_are_not_trained_on(workspace, run):
    workspace.use_proteins(random_proteins(10) * 7)
    epoch = run.batches(1, 10, WHOLE_PROTEINS, "data.valid_fraction=0.15")[:56]
    assert sorted(Counter(map(unmasked, epoch)).values()) == [7] * 8


def test_a_protein_held_out_of_one_file_of_a_list_is_not_trained_on_in_another(workspace, run):
    workspace.write("a.fasta", fasta(workspace.proteins[:3]))
    workspace.write("b.fasta", fasta(workspace.proteins[3:]))
    epoch = run.batches(1, 1, "data.train=[a.fasta, b.fasta, proteins.fasta]", WHOLE_PROTEINS, "batch.sequences=90")
    assert list(Counter(map(unmasked, epoch)).values()) == [2] * 45


def test_a_split_smaller_than_a_batch_wraps_into_the_next_epochs(workspace):
    workspace.use_proteins(["MKTAY", "MKV", "WW"])
    run = workspace.run("run", "batch.sequences=12", NO_VALIDATION)
    assert Counter(map(unmasked, run.batches(1, 1))) == {"MKTAY": 4, "MKV": 4, "WW": 4}
    run.train(ranks=2)
    assert run.metric("tokens") == [4 * (7 + 5 + 4)] * 10


def test_an_empty_training_split_is_an_error(workspace, run):
    workspace.use_proteins(["MKTAY"])
    assert run.refusal(ranks=2).count("the training split is empty") == 1


def test_a_long_protein_gets_a_fresh_crop_each_epoch_that_can_reach_either_end(workspace, run):
    (protein,) = random_proteins(1, shortest=70, longest=70)
    workspace.use_proteins([protein])
    crops = {unmasked(sample) for sample in run.batches(1, 30, NO_VALIDATION)}
    assert crops == {protein[start : start + 62] for start in range(9)}


@pytest.mark.parametrize(("name", "alphabet", "rate"), [("esm", ESM, 0.15), ("protbert", PROTBERT, 0.4)])
def test_targets_come_at_the_mask_rate_and_are_80_10_10_masked_replaced_and_kept(run, name, alphabet, rate):
    samples = run.batches(1, 300, f"data.tokenizer={name}", f"objective.mask_rate={rate}")
    ends = {(sample["input"][i], sample["labels"][i]) for sample in samples for i in (0, -1)}
    assert ends == {(alphabet.begin, -100), (alphabet.end, -100)}

    pairs = [pair for sample in samples for pair in zip(sample["input"][1:-1], sample["labels"][1:-1], strict=True)]
    targets = [(token, label) for token, label in pairs if label != -100]
    assert {token for token, _ in targets} == {alphabet.mask, *alphabet.encode(alphabet.letters)}

    def about(trials, chance):
        return pytest.approx(trials * chance, abs=4 * math.sqrt(trials * chance * (1 - chance)))

    assert len(targets) == about(len(pairs), rate)
    assert sum(token == alphabet.mask for token, _ in targets) == about(len(targets), 0.8)
    assert sum(token == label for token, label in targets) == about(len(targets), 0.1 + 0.1 / len(alphabet.letters))


def test_a_protein_gets_new_masks_each_epoch(workspace, run):
    workspace.use_proteins(random_proteins(1, shortest=60, longest=60))
    assert len({tuple(sample["labels"]) for sample in run.batches(1, 3, NO_VALIDATION)}) == 21
