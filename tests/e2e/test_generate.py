"""`megatrain generate`, against Transformers' decoding."""

import json
import re
from collections import Counter

import h5py
import numpy as np
import pytest
import torch
from transformers.generation import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from id_files import END, VOCAB, random_documents, write_indexed
from inference import (
    continuation,
    generate,
    log_likelihood,
    log_probabilities,
    refusal,
    saved_model,
    saved_protein_model,
    score,
)
from program import FAILED, GUARDED, PUBLIC_CORPORA, megatrain
from proteins import AMINO_ACIDS, ESM

DOCUMENTS = random_documents(7, range(4, VOCAB), END, longest=25)
PAIRS = PUBLIC_CORPORA / "fairseq-pairs"


def prompts_for(family: str) -> list[list[int]]:
    """A causal model continues a document from before its end token."""
    return DOCUMENTS if family == "bart" else [document[:-1] for document in DOCUMENTS]


def advise(folder, model, **settings) -> None:
    model.generation_config.update(**settings)
    path = folder / "generation_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


@pytest.fixture
def prompts(tmp_path):
    return write_indexed(tmp_path / "prompts", DOCUMENTS)


@pytest.fixture(scope="module")
def protein_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("causal")
    return folder, saved_protein_model(folder, "llama", context=40)


@pytest.mark.parametrize("family", ["gpt2", "gpt_neo", "llama", "bart"])
def test_greedy_tokens_are_those_of_transformers_without_a_cache(tmp_path, prompts, family):
    model = saved_model(tmp_path, family)
    expected = [continuation(model, ids, max_new_tokens=30, use_cache=False) for ids in prompts_for(family)]
    assert len({token for ids in expected for token in ids}) > 5
    for launch in ({}, {"ranks": 3, "env": GUARDED}):
        results = generate(tmp_path, "--input", prompts, "--max-tokens", "30", **launch)
        assert [result["ids"] for result in results] == expected
    if family != "bart":
        for ids, result in zip(prompts_for(family), results, strict=True):
            added = log_likelihood(model, ids + result["ids"]) - log_likelihood(model, ids)
            assert result["log_likelihood"] == pytest.approx(added, rel=1e-4)


@pytest.mark.parametrize(
    ("family", "beams", "penalty", "advice"),
    [
        ("gpt_neo", 3, 1.0, {"eos_token_id": list(range(2, 14))}),
        ("llama", 4, 0.0, {"eos_token_id": list(range(2, 8)), "early_stopping": True}),
        ("llama", 2, 2.0, {"eos_token_id": list(range(2, 14)), "early_stopping": "never"}),
        ("gpt2", 40, 0.6, {"eos_token_id": [2, 3]}),
        ("bart", 4, 2.0, {"eos_token_id": list(range(2, 20)), "forced_bos_token_id": 0, "min_length": 5}),
        ("bart", 5, 1.0, {"no_repeat_ngram_size": 2}),
    ],
)
def test_beam_search_ends_where_that_of_transformers_does(tmp_path, prompts, family, beams, penalty, advice):
    model = saved_model(tmp_path, family)
    advise(tmp_path, model, **advice)
    settings = {"max_new_tokens": 12, "num_beams": beams, "length_penalty": penalty, "pad_token_id": 1}
    expected = [continuation(model, ids, **settings) for ids in prompts_for(family)]
    options = ("--max-tokens=12", f"--beams={beams}", f"--length-penalty={penalty}")
    assert [result["ids"] for result in generate(tmp_path, "--input", prompts, *options)] == expected


@pytest.mark.parametrize(
    ("options", "warpers"),
    [
        (["--temperature=1"], []),
        (["--temperature=0.6", "--top-k=7"], [TemperatureLogitsWarper(0.6), TopKLogitsWarper(7)]),
        (["--top-p=0.6"], [TopPLogitsWarper(0.6)]),
        (["--top-k=12", "--top-p=0.8"], [TopKLogitsWarper(12), TopPLogitsWarper(0.8)]),
    ],
)
def test_draws_have_the_frequencies_of_the_softmax(protein_model, options, warpers):
    folder, model = protein_model
    draws = 3000
    own = log_probabilities(model, [ESM.begin, *ESM.encode("MK")])[-1]
    scores = own[None]
    for warper in warpers:
        scores = warper(None, scores)
    expected = scores[0].softmax(-1).numpy()
    results = generate(folder, "--prompt=MK", "--max-tokens=1", f"--samples={draws}", *options)
    counts = np.bincount([result["ids"][0] for result in results], minlength=len(expected))
    assert np.all(np.abs(counts - draws * expected) <= 5 * np.sqrt(draws * expected * (1 - expected)))
    assert [result["log_likelihood"] for result in results[:50]] == pytest.approx(
        [own[result["ids"][0]].item() for result in results[:50]], abs=1e-4
    )


def test_draws_follow_the_seed_and_not_the_ranks_or_the_neighbours(protein_model, tmp_path):
    def drawn(lines: list[str], *options: str, **launch) -> list[list[int]]:
        (tmp_path / "prompts").write_text("\n".join(lines))
        arguments = (
            "--input",
            tmp_path / "prompts",
            "--temperature=1.5",
            "--top-k=25",
            "--top-p=0.99",
            "--min-tokens=8",
            *options,
        )
        return [result["ids"] for result in generate(protein_model[0], *arguments, **launch)]

    lines = ["MK", "MK", "ACDEF", "W", "GGSGGS"]
    results = drawn(lines)
    assert results[0] != results[1]
    assert min(map(len, results)) > 8
    assert max(Counter(results[0]).values()) < len(results[0]) / 2
    assert drawn(lines, ranks=3, env=GUARDED) == results
    assert drawn(["YYYY", "", "MK"])[1] == results[1]
    assert all(a != b for a, b in zip(drawn(lines, "--seed=2"), results, strict=True))


def test_a_protein_is_continued_from_its_start_token_until_the_context_is_full(protein_model, tmp_path):
    folder, model = protein_model
    long_one = AMINO_ACIDS * 3
    (tmp_path / "prompts").write_bytes(f"\ufeffmk t\r\n\r\n{long_one}\r\n".encode())
    result = megatrain("generate", folder, "--input", tmp_path / "prompts", "--min-tokens=40")

    def expected(whole: str, seen: str) -> str:
        ids = continuation(model, [ESM.begin, *ESM.encode(seen)], max_length=40, min_length=40)
        return whole + "".join("<unk>" if i == 3 else ESM.decode([i]) for i in ids if 3 <= i < 31)

    assert result.stdout.splitlines() == [expected("MKT", "MKT"), "", expected(long_one, long_one[-20:])]
    assert "1 sequence is longer than the model's 40 tokens" in result.stderr


def test_a_long_source_is_translated_in_pieces(tmp_path):
    model = saved_model(tmp_path, "bart")
    words = [4 + i * 7 % 50 for i in range(100)]
    (result,) = generate(tmp_path, "--input", write_indexed(tmp_path / "long", [[*words, END]]), "--max-tokens=5")
    pieces = [continuation(model, [*part, END], max_new_tokens=5) for part in (words[:50], words[50:])]
    assert result["ids"] == pieces[0] + pieces[1]


def test_a_checkpoint_with_chunked_attention_gives_the_likelihood_that_score_does(workspace):
    workspace.write("text.txt", "".join(f'line {i}\tof "text" \\ \u2028é\n' for i in range(50)))
    settings = ("model.preset=megatron-11b", 'model.attention=["chunked", "local"]', "model.window=8", "run.steps=2")
    run = workspace.run("run", *settings, "data.train=text.txt", "data.tokenizer=bytes", "data.documents=line")
    run.train()
    prompts = workspace.write("prompts.txt", "a\\b\n" * 6)
    options = ("--input", prompts, "--temperature=2", "--max-tokens=55", "--min-tokens=55")
    results = generate(run.folder, *options, ranks=2)
    documents = [[*b"a\\b"], *([*b"a\\b", *result["ids"]] for result in results)]

    bare = workspace.folder / "bare.h5"
    bare.write_bytes(run.checkpoint(2).read_bytes())
    with h5py.File(bare, "r+") as file:  # without a tokenizer, ids are scored as they are
        file.attrs["tokenizer"] = np.bytes_("")
    prompt, *wholes = (
        float(row["log_likelihood"]) for row in score(bare, write_indexed(workspace.folder / "ids", documents))
    )
    assert [result["log_likelihood"] for result in results] == pytest.approx([x - prompt for x in wholes], rel=1e-5)

    lines = megatrain("generate", run.folder, *options).stdout.splitlines()
    unescaped = [re.sub(r"\\(u....|.)", lambda found: json.loads(f'"{found[0]}"'), line) for line in lines]
    assert unescaped == ["a\\b" + result["text"] for result in results]
    assert any("\n" in line or "\r" in line for line in unescaped)


@pytest.mark.skipif(not PAIRS.is_dir(), reason="the pairs are not in ../shared/corpora")
def test_a_small_bart_learns_to_translate_held_out_pairs_exactly(workspace):
    config = workspace.write(
        "pairs.toml",
        f"""
        run = {{ steps = 1200, device = "cpu", precision = "fp32" }}
        model = {{ preset = "bart-base", layers = 2, hidden = 64, heads = 4, dropout = 0.0, attention_dropout = 0.0 }}
        data = {{ train = "{PAIRS}", seq_len = 32 }}
        batch.sequences = 32
        optimizer.lr = 2e-3
        """,
    )
    megatrain(config, cwd=workspace.folder)

    def sentences(side: str) -> list[str]:
        words = ["<s>", "<pad>", "</s>", "<unk>", *(PAIRS / f"dict.{side}.txt").read_text().split()[::2]]
        documents = json.loads((PAIRS / f"valid.src-tgt.{side}.expected.json").read_text())["ids"]
        return [" ".join(words[i] for i in document[:-1]) for document in documents]

    model = workspace.folder / "runs/pairs"
    sources = workspace.write("sources.txt", "\n".join(sentences("src")))
    translations = megatrain("generate", model, "--input", sources, "--beams=4").stdout
    assert sum(map(str.__eq__, translations.splitlines(), sentences("tgt"))) > 95
    assert megatrain("generate", model, "--input", PAIRS / "valid.src-tgt.src", "--beams=4").stdout == translations

    targets = workspace.write("targets.txt", "\n".join(sentences("tgt")))
    pairs = workspace.write(
        "pairs.tsv", "\n".join(map("\t".join, zip(sentences("src"), sentences("tgt"), strict=True)))
    )
    table = score(model, sources, "--targets", targets)
    assert score(model, pairs) == table
    loss = -sum(float(row["log_likelihood"]) for row in table) / sum(int(row["tokens"]) for row in table)
    assert loss == pytest.approx(
        json.loads(megatrain("eval", config, cwd=workspace.folder).stdout)["valid_loss"], rel=1e-3
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "one of --prompt TEXT and --input FILE"),
        (["--prompt=M", "--top-p=nan"], "--top-p nan is out of range"),
        (["--prompt=M", "--beams=2", "--top-k=3"], "one kind or the other"),
        (["--prompt=M", "--context=41"], "Give 4 to 40"),
        (["--prompt=M?"], "--prompt: "),
    ],
)
def test_wrong_options_are_refused(protein_model, options, message):
    assert message in refusal("generate", protein_model[0], *options)


def test_a_wrong_model_or_input_is_refused(tmp_path, protein_model):
    (tmp_path / "blank").write_text("\n \n")
    assert "blank: holds no sequences" in refusal("generate", protein_model[0], "--input", tmp_path / "blank", ranks=2)
    saved_model(tmp_path / "masked", "bert")
    assert "is a masked model" in refusal("generate", tmp_path / "masked", "--prompt=a")
    model = saved_model(tmp_path / "causal", "gpt2")
    assert "has no tokenizer" in refusal("generate", tmp_path / "causal", "--prompt=a")
    ids = write_indexed(tmp_path / "ids", [[5, 6], [7, VOCAB]])
    assert f"token id {VOCAB}" in refusal("generate", tmp_path / "causal", "--input", ids, ranks=2)

    model.transformer.ln_f.bias.data[0] = torch.nan
    model.save_pretrained(tmp_path / "causal")
    failed = megatrain("generate", tmp_path / "causal", "--input", write_indexed(ids, [[5]]), status=FAILED)
    assert "not finite" in failed.stderr
