"""Published models give Transformers' loss, and Transformers' logits again once they are exported."""

import pytest
import torch
from transformers import AutoTokenizer

from agreement import assert_tensors_match, matching
from downloads import download
from transformers_model import TransformersModel, export, run_from

TEXT = """\
The ferry left at dawn, and by noon the passengers could no longer see the coast.

Proteins fold into shapes that depend on the order of their amino acids.

She counted 1,024 ranks — and then 😀 one more, in 東京.
"""


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "FacebookAI/roberta-base"])
def test_a_published_model_has_the_loss_and_logits_that_it_has_in_transformers(workspace, name):
    folder = download(name)
    data = (f"data.train={workspace.write('text.txt', TEXT)}", "data.valid_fraction=0", "data.seq_len=24")
    frozen = ("run.steps=1", "optimizer.kind=sgd", "optimizer.lr=0", "model.dropout=0", "model.attention_dropout=0")
    run = run_from(workspace, folder, *data, *frozen, "batch.sequences=3")
    run.train()
    samples = run.batches(1, 1)
    published, exported = (TransformersModel(one) for one in (folder, export(run.folder, workspace.folder / "again")))
    exported.assert_whole()
    assert AutoTokenizer.from_pretrained(workspace.folder / "again")(TEXT) == AutoTokenizer.from_pretrained(folder)(
        TEXT
    )
    with torch.no_grad():
        assert run.metric("loss") == matching([published.loss(samples)[0]])
        assert_tensors_match(*({"logits": model.logits_of(samples[0]).numpy()} for model in (exported, published)))
