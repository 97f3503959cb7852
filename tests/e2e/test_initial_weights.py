"""The weights that a preset starts from."""

import numpy as np
import pytest

from id_files import use_ids
from workspace import NO_VALIDATION

D, FFN, LAYERS, HEAD = 96, 192, 3, 16
XAVIER = {f"layers/1/attention/{part}": -((3 / D) ** 0.5) for part in ("query", "key", "value", "output")}
XAVIER |= {f"layers/1/feed_forward/{part}": -((6 / (D + FFN)) ** 0.5) for part in ("up", "down")}
# Of a normal distribution, the standard deviation. Of a uniform one, the lower bound. The rest are 0.02.
SPREADS = {
    "roberta-base": {"head/dense": -(D**-0.5)},
    "bert-base": {},
    "bart-base": {},
    "megatron-gpt": {
        f"layers/1/{end}": 0.02 / (2 * LAYERS) ** 0.5 for end in ("attention/output", "feed_forward/down")
    },
    "megatron-11b": XAVIER | {"embedding/tokens": D**-0.5},
    "gpt-neo-1.3b": {f"layers/1/attention/{part}": D**-0.5 for part in ("key", "value", "output")}
    | {"layers/1/attention/query": (D * HEAD) ** -0.5, "layers/1/feed_forward/down": 0.02 / LAYERS**0.5}
    | {"embedding/positions": 0.01},
}


@pytest.mark.parametrize("preset", SPREADS)
def test_initial_weights_have_the_distributions_of_the_original_trainers(workspace, preset):
    shape = (f"model.hidden={D}", f"model.ffn={FFN}", f"model.layers={LAYERS}", "model.vocab=200")
    data = use_ids(workspace, seq2seq=preset == "bart-base")
    run = workspace.run("run", f"model.preset={preset}", *shape, data, "run.steps=1", "optimizer.lr=0", NO_VALIDATION)
    run.train()
    for name, values in run.tensors(1, "model").items():
        if values.ndim == 1:
            assert set(values) == {float(name.endswith("norm/weight"))}, name
        elif "types" not in name:
            module = name.removesuffix("/weight").replace("/0/", "/1/").replace("/2/", "/1/")
            spread = SPREADS[preset].get(module, 0.02)
            assert values.std() == pytest.approx(spread if spread > 0 else -spread / 3**0.5, rel=0.03), name
            assert (values.max() > 2 * values.std()) == (spread > 0), name


def test_matrices_are_centred_and_drawn_apart_and_the_padding_row_is_zero(initial_weights):
    assert not initial_weights["embedding/tokens/weight"][1].any()
    assert np.abs(initial_weights["head/dense/weight"]).max() == pytest.approx(48**-0.5, rel=0.01), "torch.nn.Linear's"
    normal = [tensor for name, tensor in initial_weights.items() if tensor.ndim == 2 and name != "head/dense/weight"]
    assert [tensor.mean() for tensor in normal] == pytest.approx([0] * len(normal), abs=0.002)
    assert len({tensor.flat[:8].tobytes() for tensor in normal}) == len(normal)


def test_another_seed_gives_other_weights_and_batches(run, initial_weights):
    assert run.batches(1, 1, "run.seed=2") != run.batches(1, 1)
    run.train_until(1, "optimizer.lr=0", "run.seed=2")
    name = "layers/0/attention/query/weight"
    assert not np.any(run.tensors(1, "model")[name] == initial_weights[name])
