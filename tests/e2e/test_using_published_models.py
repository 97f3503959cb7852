"""generate, score and embed give Transformers' results on published models."""

import numpy as np
import pytest
import transformers

from downloads import download
from inference import column, continuation, embed, hidden_states, log_likelihood, pseudo_log_likelihood, score
from program import megatrain

TEXTS = ["The capital of France is", "  Tabs\tand 🙂 in 東京", "def main():"]


@pytest.fixture
def texts(workspace):
    return workspace.write("texts.txt", "\n".join(TEXTS))


def assert_close(actual, expected) -> None:
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-5 * np.abs(expected).max())


def test_distilgpt2_gives_the_text_scores_and_embeddings_of_transformers(texts):
    folder = download("distilbert/distilgpt2")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    documents = tokenizer(TEXTS).input_ids
    greedy = [
        tokenizer.decode(ids + continuation(model, ids, max_new_tokens=20), skip_special_tokens=True)
        for ids in documents
    ]
    assert megatrain("generate", folder, "--prompt", TEXTS[0], "--max-tokens=20").stdout == greedy[0] + "\n"
    lines = megatrain("generate", folder, "--input", texts, "--max-tokens=20").stdout.splitlines()
    assert lines == [text.replace("\\", "\\\\").replace("\n", "\\n") for text in greedy]
    assert_close(column(score(folder, texts), "log_likelihood"), [log_likelihood(model, ids) for ids in documents])
    assert_close(embed(folder, texts)["embeddings"], [hidden_states(model, ids).mean(0) for ids in documents])


def test_roberta_gives_the_scores_and_embeddings_of_transformers(texts):
    folder = download("FacebookAI/roberta-base")
    model = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    documents = tokenizer(TEXTS).input_ids
    expected = [pseudo_log_likelihood(model, ids, tokenizer.mask_token_id) for ids in documents]
    assert_close(column(score(folder, texts), "pseudo_log_likelihood"), expected)
    assert_close(embed(folder, texts)["embeddings"], [hidden_states(model, ids).mean(0) for ids in documents])
    found = embed(folder, texts, "--pool=none", "--layer=7")["embeddings"]
    assert_close(found, np.concatenate([hidden_states(model, ids, 7) for ids in documents]))
