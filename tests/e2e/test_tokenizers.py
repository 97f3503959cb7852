"""Tokenizers, against Transformers and `tokenizers`. MEGATRAIN_TEXTS is how many random texts to try (default: 300)."""

import base64
import json
import os
import random
import subprocess
from pathlib import Path

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer

from downloads import download
from program import HANG_SECONDS, PROGRAM, WRONG_INPUT, inspect, megatrain
from proteins import ESM, PROTBERT
from texts import SAMPLES, random_texts

ADDED = ("<l>", "<r>", "word", "<both>", "   ", "Café", "<|end", "<|end_of_text|>")
TEXTS = SAMPLES + random_texts(int(os.environ.get("MEGATRAIN_TEXTS", 300)), ADDED)
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def run_probe(name, texts=(), **options) -> subprocess.CompletedProcess[str]:
    request = json.dumps({"name": name, "texts": texts, **options}, default=str)
    command = PROGRAM.with_name("tokenizer_probe")
    return subprocess.run(command, input=request, capture_output=True, encoding="utf-8", timeout=HANG_SECONDS)


def probe(name, texts=(), **options) -> dict:
    result = run_probe(name, texts, **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def refusal(name, texts=(), **options) -> str:
    result = run_probe(name, texts, **options)
    assert result.returncode == WRONG_INPUT, result.stderr
    return result.stderr


def assert_agree(ours: dict, theirs, texts=TEXTS):
    """`theirs` is of Transformers or of `tokenizers`."""
    for text, *got in zip(texts, ours["ids"], ours["decoded"], ours["every_other_decoded"], strict=True):
        ids = theirs.encode(text)
        ids = getattr(ids, "ids", ids)
        decoded = [theirs.decode(ids, skip_special_tokens=False), theirs.decode(ids[::2], skip_special_tokens=True)]
        assert got == [ids, *decoded], ascii(text)


def trained_bpe(*steps, prefix_space=False, regex=True, normalizer=None, all_bytes=True, **model) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(**model))
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=prefix_space, use_regex=regex)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps, byte_level]) if steps else byte_level
    tokenizer.normalizer = normalizer
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet() if all_bytes else []
    special = [model.get("unk_token", "<|endoftext|>")]
    trainer = trainers.BpeTrainer(
        vocab_size=900, initial_alphabet=alphabet, special_tokens=special, show_progress=False
    )
    tokenizer.train_from_iterator(SAMPLES + random_texts(200, seed=2) if all_bytes else SAMPLES[:5], trainer)
    return tokenizer


def llama3() -> Tokenizer:
    tokenizer = trained_bpe(pre_tokenizers.Split(Regex(LLAMA3), "isolated"), regex=False, ignore_merges=True)
    file = json.loads(tokenizer.to_str())
    del file["model"]["merges"][::5]  # so that some words are tokens that no merge reaches
    tokenizer = Tokenizer.from_str(json.dumps(file))
    tokenizer.add_special_tokens(["<|begin_of_text|>", "<|end_of_text|>"])
    template = processors.TemplateProcessing("<|begin_of_text|> $A", special_tokens=[("<|begin_of_text|>", 900)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def with_added_tokens(tokenizer: Tokenizer) -> Tokenizer:
    tokenizer.add_special_tokens([AddedToken("<l>", lstrip=True), AddedToken("<both>", lstrip=True, rstrip=True)])
    tokenizer.add_special_tokens(["<|end", "<|end_of_text|>"])
    tokenizer.add_tokens(
        [AddedToken("<r>", rstrip=True, normalized=False), AddedToken("word", single_word=True), "   "]
    )
    return tokenizer


def trained_wordpiece(**normalizer) -> Tokenizer:
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]", max_input_chars_per_word=12))
    tokenizer.normalizer = normalizers.BertNormalizer(**normalizer)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    trainer = trainers.WordPieceTrainer(special_tokens=["[UNK]", "[CLS]", "[SEP]"], show_progress=False)
    tokenizer.train_from_iterator(TEXTS[::2], trainer)
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return tokenizer


TRAINED = {
    "llama 3": llama3,
    "gpt-neox": lambda: with_added_tokens(trained_bpe(normalizer=normalizers.NFC())),
    "smollm2": lambda: trained_bpe(pre_tokenizers.Digits(individual_digits=True), all_bytes=False),
    "prefix space": lambda: with_added_tokens(trained_bpe(pre_tokenizers.Digits(), prefix_space=True)),
    "only matches": lambda: trained_bpe(pre_tokenizers.Split(Regex(r"\S+|\n"), "removed", invert=True), regex=False),
    "unknown bytes": lambda: trained_bpe(all_bytes=False, unk_token="<unk>", fuse_unk=True),
    "uncased wordpiece": lambda: with_added_tokens(trained_wordpiece()),
    "accented wordpiece": lambda: trained_wordpiece(strip_accents=False, handle_chinese_chars=False),
    "unclean wordpiece": lambda: trained_wordpiece(clean_text=False, lowercase=False, strip_accents=True),
}


def written(path: Path, contents: str | dict | Tokenizer) -> Path:
    if not isinstance(contents, str):
        contents = json.dumps(contents) if isinstance(contents, dict) else contents.to_str()
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(contents.encode())
    return path


@pytest.mark.parametrize(
    ("name", "plain_file", "roles"),
    [
        ("distilbert/distilgpt2", "vocab.json", [50256, 50256, -1, -1, -1]),
        ("FacebookAI/roberta-base", "vocab.json", [0, 2, 1, 50264, 3]),
        ("google-bert/bert-base-uncased", "vocab.txt", [101, 102, 0, 103, 100]),
        ("google-bert/bert-base-cased", "vocab.txt", [101, 102, 0, 103, 100]),
        ("google-bert/bert-base-multilingual-cased", "vocab.txt", [101, 102, 0, 103, 100]),
    ],
)
def test_a_published_tokenizer_matches_transformers_from_its_folder_or_its_plain_files(
    tmp_path, name, plain_file, roles
):
    folder = download(name, "tokenizer.json")
    theirs = AutoTokenizer.from_pretrained(folder)
    ours = probe(folder, TEXTS)
    assert_agree(ours, theirs)
    assert (ours["size"], ours["roles"]) == (len(theirs), roles)
    (tmp_path / plain_file).symlink_to(folder / plain_file)
    merges = folder / "merges.txt" if plain_file == "vocab.json" else ""
    assert probe(tmp_path / plain_file, TEXTS, merges=merges) == ours


@pytest.mark.parametrize("kind", ["llama 3", "uncased wordpiece"])
def test_prepare_gives_the_ids_of_tokenizers_on_two_ranks(tmp_path, kind):
    theirs = TRAINED[kind]()
    texts = [text for text in TEXTS if text.strip() and theirs.encode(text, add_special_tokens=False).ids]
    lines = written(tmp_path / "texts.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in texts))
    tokenizer = written(tmp_path / "trained.json", theirs)
    megatrain("prepare", lines, "--tokenizer", tokenizer, "--output", tmp_path / "texts.h5", ranks=2)
    expected = [theirs.encode(text, add_special_tokens=False).ids for text in texts]
    assert inspect(tmp_path / "texts.h5", "--ids")["ids"] == expected


def test_xlm_roberta_is_refused_as_unigram():
    assert "Unigram model is not supported" in refusal(download("FacebookAI/xlm-roberta-base", "tokenizer.json"))


@pytest.mark.parametrize("kind", TRAINED)
def test_a_trained_tokenizer_matches_as_read_as_carried_and_as_saved(tmp_path, kind):
    theirs = TRAINED[kind]()
    path = written(tmp_path / "trained.json", theirs)
    ours = probe(path, TEXTS)
    assert_agree(ours, theirs)
    assert probe(path, TEXTS, carried=True, save=tmp_path) == ours
    assert_agree(ours, AutoTokenizer.from_pretrained(tmp_path))
    assert probe(tmp_path, TEXTS) == ours


@pytest.mark.parametrize(
    "settings",
    [
        {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True, "pad_token": "<new>", "add_bos_token": True},
        {"tokenizer_class": "GPT2Tokenizer", "split_special_tokens": True},
        {"tokenizer_class": "GPT2Tokenizer", "added_tokens_decoder": {"900": {"content": "<l>", "lstrip": True}}},
        {"tokenizer_class": "BertTokenizer", "do_lower_case": False, "tokenize_chinese_chars": False},
        {"tokenizer_class": "BertTokenizer", "do_lower_case": True, "strip_accents": False},
    ],
)
def test_the_settings_in_a_folder_apply_as_in_transformers(tmp_path, settings):
    is_bert = settings["tokenizer_class"] == "BertTokenizer"
    (trained_wordpiece(lowercase=False) if is_bert else trained_bpe()).model.save(str(tmp_path))
    written(tmp_path / "tokenizer_config.json", settings)
    roles = {"pad_token": "[PAD]", "mask_token": "[MASK]"} if is_bert else {}
    written(tmp_path / "special_tokens_map.json", {**roles, "additional_special_tokens": ["<r>"]})
    assert_agree(probe(tmp_path, TEXTS), AutoTokenizer.from_pretrained(tmp_path))


def test_the_fingerprint_follows_what_is_computed_and_not_its_spelling(tmp_path):
    file = json.loads(trained_bpe().to_str())
    merges = file["model"]["merges"]

    def fingerprint(model=None, **steps):
        changed = {**file, **steps, "model": {**file["model"], **(model or {})}}
        return probe(written(tmp_path / "changed.json", changed))["fingerprint"]

    assert fingerprint({"merges": [" ".join(pair) for pair in merges], "type": "BPE"}, decoder=None) == fingerprint()
    different = [
        fingerprint(),
        fingerprint({"merges": [merges[1], merges[0], *merges[2:]]}),
        fingerprint({"ignore_merges": True}),
        fingerprint(normalizer={"type": "NFC"}),
        fingerprint(pre_tokenizer={**file["pre_tokenizer"], "add_prefix_space": True}),
        fingerprint(added_tokens=[{**file["added_tokens"][0], "lstrip": True}]),
    ]
    assert len(set(different)) == len(different)


@pytest.mark.parametrize("vocabulary", [{"": 13}, {"a": 0, "": 1}, {"": 0, "a": 1}])
def test_an_empty_token_keeps_its_place_through_a_checkpoint(tmp_path, vocabulary):
    written(tmp_path / "vocab.json", vocabulary)
    (tmp_path / "merges.txt").write_text("#version: 0.2\n")
    size = max(vocabulary.values()) + 1
    written(tmp_path / "added_tokens.json", {"<added>": size})
    read = probe(tmp_path, ["<added>"])
    assert (read["size"], read["ids"]) == (size + 1, [[size]])
    assert probe(tmp_path, ["<added>"], carried=True) == read


@pytest.mark.parametrize(("name", "alphabet", "gap"), [("esm", ESM, ""), ("protbert", PROTBERT, " ")])
def test_a_saved_alphabet_loads_in_transformers_and_is_recognised_again(tmp_path, name, alphabet, gap):
    ours = probe(name, [alphabet.letters], save=tmp_path)
    assert ours["ids"] == [[alphabet.begin, *alphabet.encode(alphabet.letters), alphabet.end]]
    assert ours["ids"] == [AutoTokenizer.from_pretrained(tmp_path).encode(gap.join(alphabet.letters))]
    assert probe(tmp_path, [alphabet.letters]) == ours


def test_saved_bytes_load_in_transformers_with_the_frame_given_and_are_recognised_again(tmp_path):
    ours = probe("bytes", TEXTS, save=tmp_path, frame=[[259], [256]])
    assert ours["ids"] == [[259, *text.encode(), 256] for text in TEXTS]
    assert ours["roles"] == [259, 256, 258, 257, -1]
    assert_agree(ours, AutoTokenizer.from_pretrained(tmp_path))
    assert probe(tmp_path, TEXTS, frame=[[259], [256]]) == ours


@pytest.mark.parametrize(
    ("symbols", "mask", "text", "ids"),
    [
        ("the é ## 7 madeupword0000", False, " the\u3000é\t7 a</s> <unk> the ##\n", [4, 5, 7, 3, 3, 4, 6, 2]),
        ("the é", True, "the <mask> é", [0, 4, 6, 5, 2]),
        ("L A K madeupword0000", True, "LAK W L", [0, 4, 5, 6, 3, 4, 2]),
    ],
)
def test_a_fairseq_dictionary_numbers_its_lines_from_4_here_and_in_transformers(tmp_path, symbols, mask, text, ids):
    path = written(tmp_path / "dict.en.txt", "".join(f"{symbol} 5\n" for symbol in symbols.split()))
    ours = probe(path, [text], mask=mask, carried=True, save=tmp_path)
    assert ours["ids"] == [ids]
    assert_agree(ours, AutoTokenizer.from_pretrained(tmp_path), [text])
    assert probe(tmp_path, [text]) == ours
    assert probe(path, mask=not mask)["fingerprint"] == ours["fingerprint"]


@pytest.mark.parametrize("model_type", ["bert", "roberta", "esm", "gpt2", "gpt_neo", "llama", "bart"])
def test_a_saved_tokenizer_keeps_its_ids_beside_a_model_of_any_family(tmp_path, model_type):
    dictionary = written(tmp_path / "dict.txt", "L 2\nA 1\n")
    for number, name in enumerate(["esm", "protbert", "bytes", dictionary]):
        folder = written(tmp_path / str(number) / "config.json", {"model_type": model_type}).parent
        ours = probe(name, ["L A K"], save=folder)
        theirs = AutoTokenizer.from_pretrained(folder)
        assert ([theirs.encode("L A K")], len(theirs)) == (ours["ids"], ours["size"])


def test_plain_files_may_have_a_byte_order_mark_and_any_line_ends(tmp_path):
    trained_bpe().model.save(str(tmp_path))
    trained_wordpiece().model.save(str(tmp_path))
    written(tmp_path / "dict.txt", "a 2\nb 1\n")
    for name, source in [("merges.txt", "vocab.json"), ("vocab.json",) * 2, ("vocab.txt",) * 2, ("dict.txt",) * 2]:
        clean = probe(tmp_path / source, SAMPLES)
        written(tmp_path / name, "\ufeff" + (tmp_path / name).read_text().replace("\n", " \r\n") + "\r\n")
        assert probe(tmp_path / source, SAMPLES) == clean


def test_long_words_and_runs_match(tmp_path):
    size = 30_000
    noise = base64.b64encode(random.Random(1).randbytes(size)).decode()
    texts = [" " * size + "a", "\n " * size, "a" * size, noise, "e" + "\u0301\u0323" * size]
    for kind in ["llama 3", "gpt-neox"]:
        theirs = TRAINED[kind]()
        assert_agree(probe(written(tmp_path / "trained.json", theirs), texts), theirs, texts)


@pytest.mark.parametrize("limit", [10**96, 2**63, -1, 2.5])
def test_a_wordpiece_word_limit_that_is_no_count_is_refused(tmp_path, limit):
    model = {"type": "WordPiece", "vocab": {"[UNK]": 0}, "max_input_chars_per_word": limit}
    file = written(tmp_path / "tokenizer.json", {"pre_tokenizer": {"type": "BertPreTokenizer"}, "model": model})
    assert f"{file}: max_input_chars_per_word is " in refusal(file)


def split(pattern: str, behavior="Isolated") -> dict:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": False}


@pytest.mark.parametrize(
    ("part", "change", "words"),
    [
        ("model", {"type": "Unigram"}, "Unigram"),
        ("model", {"type": "WordLevel"}, "WordLevel"),
        ("model", {"byte_fallback": True}, "byte_fallback"),
        ("model", {"dropout": 0.1}, "BPE dropout"),
        ("model", {"end_of_word_suffix": "</w>"}, "end_of_word_suffix"),
        ("model", {"novel": 1}, "option novel"),
        ("model", {"merges": ["a b", "b a"]}, 'merge 2 needs the token "ba"'),
        ("model", {"merges": ["a b ab"]}, "not two tokens"),
        ("model", {"vocab": {"a": 0, "b": 0}}, "both have id 0"),
        ("model", {"vocab": {"a": -1}}, "-1 is not a token id"),
        ("model", {"vocab": {"a": 2**31}}, "below 4,194,304"),
        ("model", {"vocab": "a"}, "is damaged"),
        ("normalizer", {"type": "NFKC"}, "normalizer NFKC"),
        ("pre_tokenizer", {"type": "Metaspace"}, "pre-tokenizer Metaspace"),
        ("pre_tokenizer", split("a", "MergedWithNext"), "MergedWithNext"),
        ("pre_tokenizer", split(r"a\h"), r"\h at byte 1"),
        ("pre_tokenizer", split("(a"), "pattern is not valid"),
        ("decoder", {"type": "Strip"}, "decoder Strip"),
        ("post_processor", {"type": "BertProcessing", "cls": ["a", 0], "sep": ["c", 3]}, "adds id 3"),
    ],
)
def test_a_tokenizer_json_that_is_damaged_or_not_supported_is_refused_by_name(tmp_path, part, change, words):
    file = {
        "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
    }
    file[part] = {**file["model"], **change} if part == "model" else change
    message = refusal(written(tmp_path / "tokenizer.json", file).parent)
    assert message.startswith(f"{tmp_path / 'tokenizer.json'}: ")
    assert words in message


@pytest.mark.parametrize(
    ("name", "contents", "words"),
    [
        ("tokenizer.json", '{"model": {"voc', "JSON"),
        ("tokenizer.json", '{"model": ' + "[" * 100, "nested more than 64"),
        ("tokenizer.json", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("tokenizer.model", "pieces", "SentencePiece"),
        ("vocab.json", '{"a": 0}', "merges.txt"),
        ("vocab.txt", "[UNK]\n\na\n", "line 2 is blank"),
        ("vocab.txt", "a\nb\n", 'no token "[UNK]"'),
        ("vocab.txt", "[UNK]\na\0", ":2: is not UTF-8"),
        ("dict.txt", "a 1\nb\n", "line 2"),
        ("dict.txt", "a 1\na 1\n", '"a" is there twice'),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, contents, words):
    message = refusal(written(tmp_path / name, contents).parent)
    assert message.startswith(str(tmp_path / name))
    assert words in message
