"""Every family computes what Transformers does, from import to export, and the rest what plain PyTorch does."""

import numpy as np
import pytest
import torch

from agreement import assert_tensors_match, matching
from id_files import random_documents, use_ids, write_dictionary, write_indexed
from proteins import random_proteins
from torch_model import Reference, TorchModel
from transformers_model import FAMILIES, TransformersModel, export, exported_tensors, random_model, run_from
from workspace import NO_DROPOUT, NO_VALIDATION, Run

GRID = ("parallel.tensor=2", "batch.micro_tokens=128")
LAYOUTS = {"esm": ["parallel.zero=3"], "gpt_neo": ["parallel.pipeline=2"], "bart": ["parallel.pipeline=2"]}
FOLLOWED = ("optimizer.weight_decay=0.1", "optimizer.clip_norm=0.5", "batch.sequences=4", NO_VALIDATION)
LOSS_TERMS = {"roberta": {"smoothing": 0.1}, "gpt_neo": {"z_loss": 0.01}, "bart": {"smoothing": 0.2, "z_loss": 0.02}}
WINDOWS = {
    "bert": ("data.samples=windows", "data.isolate_documents=false"),
    "gpt2": ("data.isolate_documents=true",),
    "gpt_neo": ("data.isolate_documents=false",),
    "llama": ("data.isolate_documents=false", "objective.document_ends=false"),
}


def norm(tensors: dict[str, np.ndarray]) -> float:
    return np.sqrt(sum(np.sum(tensor**2) for tensor in tensors.values()))


@pytest.mark.parametrize("family", FAMILIES)
def test_an_imported_model_trains_as_in_pytorch_and_exports_to_the_same_logits(workspace, family):
    folder = workspace.folder / "imported"
    random_model(family).save_pretrained(folder)
    terms = LOSS_TERMS.get(family, {})
    settings = (
        use_ids(workspace, seq2seq=family == "bart"),
        f"objective.label_smoothing={terms.get('smoothing', 0)}",
        f"objective.z_loss={terms.get('z_loss', 0)}",
        *WINDOWS.get(family, ()),
        *FOLLOWED,
        "checkpoint.keep_every=1",
    )
    alone, grid = (run_from(workspace, folder, *settings, name=name) for name in ("alone", "grid"))
    alone.train()
    grid.train(*GRID, *LAYOUTS.get(family, ()), ranks=4)

    reference = TransformersModel(folder)
    parameters = list(reference.parameters.values())
    groups = [
        {"params": [parameter for parameter in parameters if parameter.ndim >= 2], "weight_decay": 0.1},
        {"params": [parameter for parameter in parameters if parameter.ndim < 2], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), eps=1e-6)
    rates = [1e-3 * t / 3 for t in (1, 2, 3)] + [1e-3 * (1 - k / 7) for k in range(7)]
    samples = alone.batches(1, 10)
    losses, norms = [], []
    for step, rate in enumerate(rates, 1):
        losses.append(reference.backward([sample for sample in samples if sample["step"] == step], **terms))
        norms.append(torch.nn.utils.clip_grad_norm_(parameters, 0.5).item())
        if step == 1:
            first_moment = reference.each(lambda parameter: 0.1 * parameter.grad)
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.step()

    assert max(norms) > 0.5, "no step was clipped"
    for run in (alone, grid):
        assert run.metric("loss") == matching(losses)
        assert run.metric("grad_norm") == matching(norms)
        assert_tensors_match(exported_tensors(run.checkpoint(1), "optimizer/first_moment"), first_moment)

    exported = TransformersModel(export(grid.folder, workspace.folder / "exported", ranks=2))
    exported.assert_whole()
    assert_tensors_match(*(model.each(lambda parameter: parameter) for model in (exported, reference)))
    with torch.no_grad():
        assert_tensors_match(*({"logits": model.logits_of(samples[0]).numpy()} for model in (exported, reference)))


def fourth_step(run: Run, *settings: str, ranks: int = 1) -> tuple[list[dict], dict[str, np.ndarray]]:
    """Its samples and gradient, after three steps at a high rate, so that no bias is still 0 and no gain 1."""
    run.train_until(3, "optimizer.lr=0.02")
    return run.batches(4, 4), run.gradient_of(4, *settings, ranks=ranks)


def assert_fourth_step_matches(run: Run, reference: Reference, samples: list[dict], gradient: dict) -> None:
    assert run.metric("loss")[3] == matching(reference.backward(samples))
    expected = reference.each(lambda parameter: parameter.grad)
    assert run.metric("grad_norm")[3] == matching(norm(expected))
    assert_tensors_match(gradient, expected)


def exported_third_step(run: Run) -> TransformersModel:
    reference = TransformersModel(export(run.checkpoint(3), run.workspace.folder / "exported"))
    reference.assert_whole()
    return reference


@pytest.mark.parametrize(
    "settings",
    [
        ["model.preset=protbert", "data.tokenizer=protbert", "model.vocab=45", "model.activation=relu"],
        ["model.preset=bert-base", "model.tied=false"],
        ["data.tokenizer=protbert"],
        ["data.tokenizer=bytes", "model.activation=gelu-tanh", "model.scale_embedding=true"],
        ["model.preset=megatron-gpt", "model.scale_scores=false"],
        ["model.preset=megatron-11b"],
        ["model.preset=gpt-neo-1.3b", "model.window=9"],
        ["model.preset=llama3-8b", "model.tied=true"],
        ["model.preset=bart-base", "model.scale_embedding=true", "model.tied=false"],
    ],
    ids=lambda settings: ",".join(setting.partition(".")[2] for setting in settings),
)
def test_an_exported_preset_has_the_loss_that_it_had_in_training(workspace, settings):
    if "model.preset=bart-base" in settings:
        settings = [*settings, use_ids(workspace, seq2seq=True)]
    run = workspace.run("run", *settings, *NO_DROPOUT, "optimizer.lr=0.02", "checkpoint.keep_every=3")
    run.train_until(4)
    assert run.metric("loss")[3] == matching(exported_third_step(run).loss(run.batches(4, 4))[0])


def test_proteins_that_span_many_attention_tiles_match_transformers(workspace):
    workspace.use_proteins(random_proteins(20, shortest=100, longest=600))
    run = workspace.run("run", "model.preset=esm2-8m", "data.seq_len=512", "batch.sequences=4", *NO_DROPOUT)
    samples, _ = fourth_step(run)
    gradient = exported_tensors(run.checkpoint(4), "optimizer/first_moment")
    assert_fourth_step_matches(run, exported_third_step(run), samples, gradient)


def test_micro_batches_without_targets_add_nothing_to_the_step(workspace):
    workspace.use_proteins(random_proteins(50, shortest=40, longest=62))  # one to a micro-batch
    run = workspace.run("run", "objective.mask_rate=0.015", "batch.sequences=16", *NO_DROPOUT)
    samples, gradient = fourth_step(run, "batch.micro_tokens=64", ranks=2)
    assert {max(sample["labels"]) >= 0 for sample in samples} == {False, True}
    assert_fourth_step_matches(run, TorchModel("roberta-base", run.tensors(3, "model")), samples, gradient)
    assert run.metric("loss")[3] == matching(exported_third_step(run).loss(samples)[0])


@pytest.mark.parametrize(("preset", "chunk"), [("megatron-11b", 0), ("megatron-gpt", 12)], ids=["sinusoids", "chunks"])
def test_decoders_that_transformers_lacks_match_pytorch(workspace, preset, chunk):
    chunked = ['model.attention=["global", "chunked"]', f"model.window={chunk}"] if chunk else []
    windows = (use_ids(workspace), "data.isolate_documents=false")
    run = workspace.run("run", f"model.preset={preset}", *chunked, *windows, *NO_DROPOUT)
    step = fourth_step(run, *GRID, ranks=2)
    assert_fourth_step_matches(run, TorchModel(preset, run.tensors(3, "model"), chunk), *step)


def test_bart_with_separate_dictionaries_matches_pytorch(workspace):
    folder = workspace.folder / "pairs"
    for seed, (language, words) in enumerate([("de", 40), ("en", 20)]):
        documents = random_documents(50, range(4, 4 + words), end=2, seed=seed)
        write_indexed(folder / f"train.de-en.{language}", documents, megatron=False)
        write_dictionary(folder / f"dict.{language}.txt", [f"{language}{i}" for i in range(words)])
    run = workspace.run("run", "model.preset=bart-base", f"data.train={folder}", *NO_DROPOUT)
    step = fourth_step(run, *GRID, ranks=2)
    weights = run.tensors(3, "model")
    assert [len(weights[f"{side}embedding/tokens/weight"]) for side in ("encoder/", "")] == [44, 24]
    assert_fourth_step_matches(run, TorchModel("bart-base", weights), *step)
