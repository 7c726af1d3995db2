"""The stages of published tokenizers, as JSON, to lay over vocabularies that are at hand."""

import json

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from harness.texts import varied_texts

LLAMA3_REGEX = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN_REGEX = LLAMA3_REGEX.replace("{1,3}", "")
TEKKEN_REGEX = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def stage(kind, **settings):
    return {"type": kind, **settings}


def replace(old, new):
    return stage("Replace", pattern={"String": old}, content=new)


def split(pattern, behavior="Isolated", invert=False, kind="Regex"):
    return stage("Split", pattern={kind: pattern}, behavior=behavior, invert=invert)


def byte_level(add_prefix_space=False, use_regex=False):
    flags = {"add_prefix_space": add_prefix_space, "use_regex": use_regex}
    return stage("ByteLevel", trim_offsets=True, **flags)


def metaspace(**settings):
    return stage("Metaspace", replacement="▁", **settings)


def in_turn(*stages):
    return stage("Sequence", pretokenizers=list(stages))


def template(before, after=()):
    text = {"Sequence": {"id": "A", "type_id": 0}}
    first, last = ({"SpecialToken": {"id": name, "type_id": 0}} for name in ("first", "last"))
    special = {
        name: {"id": name, "ids": list(ids), "tokens": [name] * len(ids)}
        for name, ids in [("first", before), ("last", after)]
    }
    single = [first, text, last]
    return stage("TemplateProcessing", single=single, pair=[text], special_tokens=special)


def with_model(document, **settings):
    return document | {"model": document["model"] | settings}


def with_added(document, tokens):
    """`tokens` maps each new token's text to the flags that are true for it."""
    vocabulary, added = document["model"]["vocab"], list(document["added_tokens"])
    next_id = len(vocabulary) + sum(token["content"] not in vocabulary for token in added)
    for content, true_flags in tokens.items():
        names = ["lstrip", "rstrip", "single_word", "normalized", "special"]
        flags = {name: name in true_flags.split() for name in names}
        added.append({"id": vocabulary.get(content, next_id), "content": content, **flags})
        next_id += content not in vocabulary
    return document | {"added_tokens": added}


def train_byte_fallback():
    """Llama 2's layout: <unk>, <s> and </s>, a token for each byte, and merges that span words."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(split=False)
    reserved = ["<unk>", "<s>", "</s>"] + [f"<0x{byte:02X}>" for byte in range(256)]
    trainer = trainers.BpeTrainer(
        vocab_size=1500, special_tokens=reserved, limit_alphabet=250, show_progress=False
    )
    tokenizer.train_from_iterator(varied_texts(1500, seed=2), trainer)
    document = json.loads(tokenizer.to_str())
    return document | {"added_tokens": document["added_tokens"][:3]} | LLAMA2


def train_byte_level():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=1500, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(varied_texts(1500, seed=2), trainer)
    return json.loads(tokenizer.to_str()) | {"decoder": byte_level()}


BYTE_DECODERS = [replace("▁", " "), stage("ByteFallback"), stage("Fuse")]
STRIP = stage("Strip", content=" ", start=1, stop=0)
LLAMA2 = {
    "normalizer": stage("Sequence", normalizers=[stage("Prepend", prepend="▁"), replace(" ", "▁")]),
    "pre_tokenizer": None,
    "post_processor": template([1]),
    "decoder": stage("Sequence", decoders=[*BYTE_DECODERS, STRIP]),
}
MISTRAL = {"normalizer": None, "pre_tokenizer": metaspace(prepend_scheme="first", split=False)}
GEMMA2 = {
    "normalizer": replace(" ", "▁"),
    "pre_tokenizer": split(" ", "MergedWithPrevious", kind="String"),
    "decoder": stage("Sequence", decoders=BYTE_DECODERS),
}
LLAMA3 = {
    "pre_tokenizer": in_turn(split(LLAMA3_REGEX), byte_level()),
    "post_processor": stage("Sequence", processors=[byte_level(), template([1])]),
}
QWEN = {"normalizer": stage("NFC"), "pre_tokenizer": in_turn(split(QWEN_REGEX), byte_level())}
TEKKEN = {"pre_tokenizer": in_turn(split(TEKKEN_REGEX), byte_level())}
ROBERTA = {
    "pre_tokenizer": byte_level(add_prefix_space=True, use_regex=True),
    "post_processor": stage(
        "RobertaProcessing",
        cls=["<s>", 0],
        sep=["</s>", 2],
        trim_offsets=True,
        add_prefix_space=True,
    ),
}
