"""The tiny config's model as Transformers computes it, in float64, on the weights of a checkpoint."""

import re
from functools import partial

import numpy as np
import torch
import transformers

PAD = 1  # in ProtBert's alphabet it is the unknown token, which these tests' proteins lack
SHAPE = {
    "num_hidden_layers": 2,
    "hidden_size": 48,
    "num_attention_heads": 6,
    "intermediate_size": 192,
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
}

# Our names to theirs, as patterns applied in turn. {body} is the attribute that holds the encoder.
ENCODER_NAMES = {
    "^embedding/tokens": "{body}.embeddings.word_embeddings",
    "^embedding/positions": "{body}.embeddings.position_embeddings",
    "^embedding/types": "{body}.embeddings.token_type_embeddings",
    "^embedding/norm": "{body}.embeddings.LayerNorm",
    "^final_norm": "{body}.encoder.emb_layer_norm_after",
    "^layers": "{body}.encoder.layer",
    "attention/(query|key|value)": r"attention.self.\1",
    "attention/output": "attention.output.dense",
    "feed_forward/up": "intermediate.dense",
    "feed_forward/down": "output.dense",
}
POST_NORM_NAMES = {"attention/norm": "attention.output.LayerNorm", "feed_forward/norm": "output.LayerNorm"}
PRE_NORM_NAMES = {"attention/norm": "attention.LayerNorm", "feed_forward/norm": "LayerNorm"}
ROBERTA_HEAD_NAMES = {"^head/dense": "lm_head.dense", "^head/norm": "lm_head.layer_norm", "^head/output": "lm_head"}
BERT_HEAD_NAMES = {
    "^head/dense": "cls.predictions.transform.dense",
    "^head/norm": "cls.predictions.transform.LayerNorm",
    "^head/output": "cls.predictions",
}


def _roberta(vocab: int):
    config = transformers.RobertaConfig(
        **SHAPE, vocab_size=vocab, max_position_embeddings=514, type_vocab_size=1, layer_norm_eps=1e-5
    )
    model = transformers.RobertaForMaskedLM(config)
    model.roberta.embeddings.token_type_embeddings.weight.requires_grad_(False).zero_()  # fairseq's has none
    return model, POST_NORM_NAMES | ROBERTA_HEAD_NAMES


def _bert(vocab: int, positions: int = 512):
    config = transformers.BertConfig(**SHAPE, vocab_size=vocab, max_position_embeddings=positions, pad_token_id=PAD)
    return transformers.BertForMaskedLM(config), POST_NORM_NAMES | BERT_HEAD_NAMES


def _esm(vocab: int):
    config = transformers.EsmConfig(
        **SHAPE,
        vocab_size=vocab,
        pad_token_id=PAD,
        mask_token_id=32,
        position_embedding_type="rotary",
        token_dropout=True,
        emb_layer_norm_before=False,
        layer_norm_eps=1e-5,
    )
    model = transformers.EsmForMaskedLM(config)
    model.esm.contact_head.requires_grad_(False)
    return model, PRE_NORM_NAMES | ROBERTA_HEAD_NAMES


BUILDERS = {"roberta-base": _roberta, "bert-base": _bert, "protbert": partial(_bert, positions=40000), "esm2-8m": _esm}


class TransformersModel:
    def __init__(self, preset: str, weights: dict[str, np.ndarray]):
        self.model, names = BUILDERS[preset](vocab=len(weights["head/output/bias"]))
        self.model.double()
        self.parameters = {name: self._parameter(name, ENCODER_NAMES | names) for name in weights}
        trained = {id(parameter) for parameter in self.model.parameters() if parameter.requires_grad}
        assert {id(parameter) for parameter in self.parameters.values()} == trained, "the parameters differ"
        for name, parameter in self.parameters.items():
            assert parameter.shape == weights[name].shape, name
            parameter.data.copy_(torch.from_numpy(weights[name]))

    def backward(self, samples: list[dict]) -> float:
        """Sets the gradients from lines of `batches`, as one padded batch, and gives the loss."""

        def padded(rows, value):
            return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True, value)

        self.model.zero_grad()
        loss = self.model(
            input_ids=padded((sample["input"] for sample in samples), PAD),
            attention_mask=padded(([1] * len(sample["input"]) for sample in samples), 0),
            labels=padded((sample["labels"] for sample in samples), -100),
        ).loss
        loss.backward()
        return loss.item()

    def each(self, tensor_of) -> dict[str, np.ndarray]:
        """A tensor for each parameter, under our names."""
        return {name: tensor_of(parameter).detach().numpy() for name, parameter in self.parameters.items()}

    def _parameter(self, name: str, names: dict[str, str]) -> torch.nn.Parameter:
        for ours, theirs in names.items():
            name = re.sub(ours, theirs.format(body=self.model.base_model_prefix), name)
        return self.model.get_parameter(name.replace("/", "."))
