"""`reprofarm tokenize`, against the tokenizers library."""

import json
import os
import random
import unicodedata

import pytest
from harness import tokenizer_styles as styles
from harness.binary import generate, refusal, run
from harness.checkpoints import CONFIG, write_checkpoint
from harness.downloads import GPT2, SMOLLM2, download
from harness.split_patterns import PUBLISHED_PATTERNS
from harness.texts import varied_texts
from harness.tokenizer_oracle import continuation, mismatches, texts_for, tokenize
from harness.tokenizer_styles import (
    byte_level,
    in_turn,
    metaspace,
    replace,
    split,
    stage,
    template,
    with_added,
    with_model,
)
from tokenizers import Tokenizer

PROPERTIES = """L Lu Ll Lt Lm Lo M N Nd Nl No P S Z Zs Zl Zp Cc Co Any ASCII Blank Cntrl Digit Space
    XDigit Arabic Bopomofo Cyrillic Devanagari Greek Han Hangul Hebrew Hiragana Katakana Khmer
    Lao Latin Myanmar Thai"""
FLAGGED_TOKENS = {
    "<think>": "",
    "<think>x": "special",
    "<left>": "lstrip",
    "<right>": "rstrip",
    "<both>": "lstrip rstrip normalized",
    "fox": "single_word",
    "quick": "single_word normalized lstrip",
    "two words": "normalized",
    "e\u0301": "normalized",
    "\n\n": "",
}


@pytest.fixture(scope="module")
def fallback():
    return styles.train_byte_fallback()


@pytest.fixture(scope="module")
def bytewise():
    return styles.train_byte_level()


@pytest.fixture
def save(tmp_path):
    def write(document):
        path = tmp_path / "tokenizer.json"
        path.write_text(json.dumps(document))
        return path

    return write


def tiny(tokens, merges=(), **settings):
    """A bare model whose ids are the places in `tokens`."""
    vocabulary = {token: number for number, token in enumerate(tokens)}
    model = stage("BPE", vocab=vocabulary, merges=list(merges), **settings)
    return {"model": model, "added_tokens": []}


def assert_equals_library(path, count=500):
    assert mismatches(path, texts_for(path, count)) == []


def agreed_tokens(path, text):
    assert mismatches(path, [text]) == []
    return tokenize(path, [text])[0]["tokens"]


@pytest.mark.parametrize("name", [GPT2, SMOLLM2])
def test_published_tokenizers_equal_the_library(name):
    assert_equals_library(download(name, "tokenizer.json"), 10_000)


def test_ids_are_printed_as_the_tokens_flag_takes_them():
    prompts = ["--prompt", "How are you doing?", "--prompt", "", "--prompt", "How"]
    result = run("tokenize", "--tokenizer", download(GPT2, "tokenizer.json").parent, *prompts)
    assert result.stdout == "2437,389,345,1804,30\n\n2437\n"


@pytest.mark.parametrize("style", ["LLAMA3", "QWEN"])
def test_other_families_stages_over_a_published_vocabulary(style, save):
    document = json.loads(download(SMOLLM2, "tokenizer.json").read_text()) | getattr(styles, style)
    assert_equals_library(save(with_model(document, ignore_merges=style == "LLAMA3")), 2000)


@pytest.mark.parametrize("style", ["LLAMA3", "QWEN", "TEKKEN", "ROBERTA"])
def test_byte_level_styles_with_added_tokens(style, bytewise, save):
    document = with_added(bytewise | getattr(styles, style), FLAGGED_TOKENS)
    assert_equals_library(save(document), 1500)


@pytest.mark.parametrize("style", ["LLAMA2", "MISTRAL", "GEMMA2"])
def test_byte_fallback_styles_with_added_tokens(style, fallback, save):
    document = with_added(fallback | getattr(styles, style), FLAGGED_TOKENS)
    assert_equals_library(save(document), 1500)


@pytest.mark.parametrize("scheme", [None, "always", "first", "never"])
@pytest.mark.parametrize("splits", [None, False, True])
def test_metaspace_with_each_setting_and_default(scheme, splits, fallback, save):
    settings = {"prepend_scheme": scheme, "split": splits}
    marks = metaspace(**{key: value for key, value in settings.items() if value is not None})
    document = fallback | {"normalizer": None, "pre_tokenizer": marks, "decoder": marks}
    assert_equals_library(save(with_added(document, FLAGGED_TOKENS)))


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize(
    "behavior", ["Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
)
@pytest.mark.parametrize("regex", [r"[\se]", r"e*|\s", r"\b|e"])
def test_split_with_each_behavior(regex, behavior, invert, fallback, save):
    stages = in_turn(split(regex, behavior, invert), metaspace(prepend_scheme="first"))
    assert_equals_library(save(fallback | {"normalizer": None, "pre_tokenizer": stages}))


@pytest.mark.parametrize(
    "regex",
    [r"[a-f\-\]一-龥]{2,}|[-+]|[x-]", r"(a|e)?\d{2}|\P{L}+?\t", r"\p{P}++(?=\S)|\p{S}??\.| {2,3}"],
)
def test_regular_expressions_match_as_in_the_library(regex, bytewise, save):
    marker = stage("Replace", pattern={"Regex": regex}, content="@")
    assert_equals_library(save(bytewise | {"normalizer": marker}), 1500)


@pytest.mark.parametrize(
    "regex",
    [
        *["^a|e.", "e{1,2}+", "e{,2}t", r"\s{65}", "[a[b]]", "[a-z&&[^e]]", r"(?<=e|\d+)\w"],
        *["(?i:ss|é)", "(e+)+n", r"\\G", r"\R|\h\z", r"(?x) e \  | (?<name>t)", r"(?m)\Aa.*e"],
    ],
)
def test_the_rest_of_the_syntax_matches_as_in_the_library(regex, bytewise, save):
    marker = stage("Replace", pattern={"Regex": regex}, content="@")
    assert_equals_library(save(bytewise | {"normalizer": marker}))


@pytest.mark.parametrize("regex", ["a*", "b|(?=a)", "a??", r"\b", "$", "^", "|a"])
def test_empty_matches_are_replaced_as_in_the_library(regex, save):
    marker = stage("Replace", pattern={"Regex": regex}, content="@")
    path = save(tiny("ab@é \n") | {"normalizer": marker})
    choose = random.Random(1)
    texts = ["".join(choose.choices("abé \n", k=choose.randint(0, 6))) for _ in range(300)]
    assert mismatches(path, texts) == []


@pytest.mark.parametrize("family", PUBLISHED_PATTERNS)
def test_published_patterns_split_as_in_the_library(family, bytewise, save):
    # The prefix space marks the start of each word, so that every split shows in the ids.
    stages = in_turn(split(PUBLISHED_PATTERNS[family]), byte_level(add_prefix_space=True))
    path = save(bytewise | {"pre_tokenizer": stages})
    runs = ["1234567 89012", " " * 200 + "a", " " * 700, "<sentinel:12>IMGIMGABZ", "می\u200cشود"]
    assert mismatches(path, texts_for(path, 500) + runs) == []


def test_only_the_old_style_marks_the_text_after_a_special_token(fallback, save):
    old = tokenize(save(fallback), ["a</s>b", " a"])
    new = tokenize(save(fallback | styles.MISTRAL), ["a</s>b", " a"])
    assert [sequence["text"] for sequence in old] == ["<s> a</s> b", "<s>  a"]
    assert [sequence["text"] for sequence in new] == ["<s> a</s>b", "<s> a"]


def test_decoding_keeps_the_space_that_the_library_strips_from_a_whole_text(fallback, save):
    path = save(fallback | {"post_processor": None})
    [sequence] = tokenize(path, ["fox"])
    assert Tokenizer.from_file(str(path)).decode(sequence["tokens"]) == "fox"
    assert sequence["text"] == " fox"


@pytest.mark.parametrize("vocabulary", ["fallback", "bytewise"])
def test_spare_ids_and_parts_of_characters_decode_as_in_the_library(vocabulary, request, save):
    document = request.getfixturevalue(vocabulary)
    choose = random.Random(1)
    for _ in range(40):
        ids = choose.choices([*range(300), *range(1480, 1530)], k=60)
        assert mismatches(save(document | {"post_processor": template(ids)}), [""]) == []


def test_generate_encodes_its_prompts_and_decodes_their_continuations(fallback, tmp_path):
    folder = write_checkpoint(tmp_path / "model", CONFIG | {"vocab_size": 1600})
    (folder / "tokenizer.json").write_text(json.dumps(fallback))
    library = Tokenizer.from_str(json.dumps(fallback))
    texts = varied_texts(100)
    for text, sequence in zip(texts, generate(folder, texts, 4), strict=True):
        assert sequence["prompt_tokens"] == library.encode(text).ids
        assert sequence["text"] == continuation(library, sequence["tokens"])


def test_merges_are_strings_or_pairs_and_only_a_version_line_is_skipped(save):
    tokens = ["a", "#", "##", " ", "a "]
    assert agreed_tokens(save(tiny(tokens, ["#version: 0.2", "# #"])), "##a") == [2, 0]
    assert agreed_tokens(save(tiny(tokens, [["a", " "]])), "a #") == [4, 1]


def test_the_earliest_merge_in_the_list_goes_first_and_the_leftmost_among_equals(save):
    path = save(tiny(["a", "b", "c", "ab", "bc", "aa"], ["b c", "a b", "a a"]))
    assert agreed_tokens(path, "abc") == [0, 4]
    assert agreed_tokens(path, "aaa") == [5, 0]


def test_ignore_merges_takes_a_whole_word_from_the_vocabulary(save):
    document = tiny(["a", "b", "ab", "aba"], ["a b"])
    assert agreed_tokens(save(document), "aba") == [2, 0]
    assert agreed_tokens(save(with_model(document, ignore_merges=True)), "aba") == [3]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0, 0]),
        ({"unk_token": "<unk>"}, [0, 1, 1, 1, 0]),
        ({"unk_token": "<unk>", "fuse_unk": True}, [0, 1, 0]),
        ({"unk_token": "<unk>", "byte_fallback": True}, [0, 1, 2, 3, 1, 0]),
    ],
)
def test_a_character_outside_the_vocabulary(settings, expected, save):
    path = save(tiny(["a", "<unk>", "<0xC3>", "<0xA9>"], **settings))
    assert agreed_tokens(path, "axüéa") == expected


def test_a_typed_bos_is_a_second_one_and_no_template_means_none(fallback, bytewise, save):
    assert agreed_tokens(save(fallback), "<s>") == [1, 1]
    assert agreed_tokens(save(bytewise), "") == []


def test_overlapping_added_tokens_match_leftmost_longest(save):
    choose = random.Random(1)
    flags = ["", "", "normalized", "single_word", "lstrip rstrip", "rstrip"]
    for _ in range(30):
        words = ["".join(choose.choices("ab ", k=choose.randint(1, 5))) for _ in range(8)]
        document = with_added(tiny("ab "), {word: choose.choice(flags) for word in words})
        texts = ["".join(choose.choices("ab ", k=20)) for _ in range(50)]
        assert mismatches(save(document), texts) == []


def test_stored_truncation_and_padding_are_not_applied(save):
    library = Tokenizer.from_str(json.dumps(tiny("ab")))
    library.enable_truncation(2)
    library.enable_padding(length=2)
    sequences = tokenize(save(json.loads(library.to_str())), ["b", "bbb"])
    assert [sequence["tokens"] for sequence in sequences] == [[1], [1, 1, 1]]


def code_points():
    """With REPROFARM_ALL_CODE_POINTS, all. Otherwise, those outside the large uniform blocks."""
    spans = [(1, 0x3500), (0x9F00, 0xAD00), (0xD700, 0xD800), (0xF900, 0x14700), (0x16100, 0x17100)]
    spans += [(0x18700, 0x18E00), (0x1AF00, 0x1FC00), (0x2EB00, 0x2EF00), (0x31300, 0x31400)]
    if os.environ.get("REPROFARM_ALL_CODE_POINTS"):
        spans = [(1, 0xD800), (0xE000, 0x110000)]
    return [chr(code) for span in spans for code in range(*span)]


def in_contexts(*contexts):
    """Texts in which each code point takes the place of @ in each context."""
    pieces = [context.replace("@", point) for context in contexts for point in code_points()]
    return ["".join(pieces[start : start + 200]) for start in range(0, len(pieces), 200)]


@pytest.mark.parametrize(
    "members",
    [
        *[
            r"\s",
            r"\d",
            r"\w",
            r"[\w]",
            r"\W",
            r"[\W]",
            r"\h",
            r".\b",
            r"[^\P{Letter}]",
            "[[:digit:]]",
        ],
        *["(?i:s|t|k|r|e|v|m|l|d)", r"(?i)[\p{Lu}]", "(?i)[ɤƛ]", "(?i)ɤ|\ua7dc|\U00010d50|ß"],
        *[rf"\p{{{name}}}" for name in PROPERTIES.split()],
    ],
)
def test_character_classes_hold_the_librarys_code_points(members, save):
    marker = stage("Replace", pattern={"Regex": members}, content="x")
    document = tiny("ax?", unk_token="?") | {"normalizer": marker}
    assert mismatches(save(document), in_contexts("@")) == []


@pytest.mark.parametrize("individual", [False, True])
def test_digits_cuts_at_the_librarys_numerals(individual, save):
    digits = stage("Digits", individual_digits=individual)
    document = tiny("a?", unk_token="?", fuse_unk=True) | {"pre_tokenizer": digits}
    assert mismatches(save(document), in_contexts("a-@@")) == []


def test_added_tokens_see_the_librarys_word_characters_and_white_space(save):
    document = with_added(tiny("a?", unk_token="?"), {"<w>": "single_word", "<r>": "rstrip"})
    assert mismatches(save(document), in_contexts("<r>@<w>")) == []


def test_nfc_composes_and_orders_as_the_library_does(fallback, save):
    path = save(fallback | {"normalizer": stage("NFC")})
    decomposed = {unicodedata.normalize("NFD", point) for point in code_points()}
    texts = in_contexts("가@\u0334 a\u0345@\u0301")
    texts += sorted(text for text in decomposed if len(text) > 1)
    assert mismatches(path, texts) == []


def changing(**sections):
    return lambda document: document | sections


def changing_model(**settings):
    return lambda document: with_model(document, **settings)


def adding(tokens):
    return lambda document: with_added(document, tokens)


def decoding(*stages):
    return changing(decoder=stage("Sequence", decoders=list(stages)))


def misnumbering(document):
    [token] = with_added(document, {"<x>": ""})["added_tokens"]
    return document | {"added_tokens": [token | {"id": 7}]}


REFUSALS = {
    'version: "2.0" is not': changing(version="2.0"),
    'model.type: "WordPiece" is not': changing_model(type="WordPiece"),
    "model.dropout: random tokens": changing_model(dropout=0.1),
    "model.continuing_subword_prefix: is not": changing_model(continuing_subword_prefix="##"),
    "model.end_of_word_suffix: is not": changing_model(end_of_word_suffix="</w>"),
    "model.vocab.b: the id 0 is used twice": changing_model(vocab={"a": 0, "b": 0}),
    'model.merges[0]: the token "ab" is not': changing_model(merges=["a b"]),
    "model.merges[0]: must name two": changing_model(merges=["a b c"]),
    'model: the text needs the unk_token "?"': changing_model(unk_token="?"),
    'normalizer.normalizers[1].type: "NFKC" is not': changing(
        normalizer=stage("Sequence", normalizers=[stage("NFC"), stage("NFKC")])
    ),
    "normalizer.pattern.String: must have from 1": changing(normalizer=replace("", "a")),
    'pre_tokenizer.type: "Whitespace" is not': changing(pre_tokenizer=stage("Whitespace")),
    'pre_tokenizer.behavior: "Kept" is not': changing(pre_tokenizer=split("a", "Kept")),
    'pre_tokenizer.prepend_scheme: "last"': changing(
        pre_tokenizer=metaspace(prepend_scheme="last")
    ),
    'pre_tokenizer.prepend_scheme: "first"': changing(
        **styles.MISTRAL | {"normalizer": stage("NFC")}
    ),
    "pre_tokenizer: add_prefix_space": changing(pre_tokenizer=metaspace(add_prefix_space=False)),
    "pre_tokenizer.pretokenizers[16]: there may be at most 16": changing(
        pre_tokenizer=in_turn(*[byte_level()] * 17)
    ),
    'post_processor.type: "BertProcessing"': changing(post_processor=stage("BertProcessing")),
    "post_processor.single: must hold the text": changing(
        post_processor=template([]) | {"single": []}
    ),
    "post_processor.single[0]: the name is longer": changing(
        post_processor=template([]) | {"single": [{"SpecialToken": {"id": "a" * 257}}]}
    ),
    "post_processor.single: may add at most 64": changing(post_processor=template([0] * 65)),
    "post_processor.processors[1]: a second stage": changing(
        post_processor=stage("Sequence", processors=[template([0]), template([1])])
    ),
    'decoder.type: "WordPiece" is not': changing(decoder=stage("WordPiece")),
    'decoder.decoders[0].type: "Strip" is not': decoding(styles.STRIP, stage("Fuse")),
    "decoder.decoders[1].stop: only 0": decoding(stage("Fuse"), styles.STRIP | {"stop": 1}),
    'decoder.decoders[0].content: "_" is not': decoding(replace("▁", "_")),
    "added_tokens[0].id: is 7, but the tokenizers library would use 2": misnumbering,
    "added_tokens[0]: is longer than 4096": adding({"a" * 4097: ""}),
    "added_tokens: in this text, the lstrip token 3": adding({"x": "rstrip", " ": "lstrip"}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_would_be_misread_is_refused_with_its_place(message, save):
    path = save(REFUSALS[message](tiny("ab")))
    assert f"{path}: {message}" in refusal("tokenize", "--tokenizer", path, "--prompt", "zx  a")


@pytest.mark.parametrize(
    ("regex", "reason"),
    [
        (r"\Ga", r"the escape \G is not supported"),
        (r"a\\\Kb", r"the escape \K is not supported"),
        (r"\X", r"the escape \X is not supported"),
        (r"(a)\1", r"the escape \1 is not supported"),
        (r"(?<n>a\g<n>?)", r"the escape \g is not supported"),
        (r"\p{Mn}", "a property is not supported; reprofarm reads L, Lu"),
        (r"\p{Word}", "a property is not supported"),
        ("[[:alpha:]]", "a property is not supported"),
        (r"\p{Nothing}", "invalid character property name {Nothing}"),
        ("(?L)a|ab", "undefined group option"),
        ("(*FAIL)", "target of repeat operator is not specified"),
        ("a{100001}", "too big number for repeat range"),
        ("(a", "unmatched parenthesis"),
        ("[a", "premature end of char-class"),
    ],
)
def test_a_pattern_that_is_invalid_or_might_match_differently_is_refused(regex, reason, save):
    path = save(tiny("ab") | {"pre_tokenizer": split(regex)})
    message = refusal("tokenize", "--tokenizer", path, "--prompt", "a")
    assert f"{path}: pre_tokenizer.pattern.Regex: " in message
    assert reason in message


def test_a_missing_file_and_a_prompt_that_is_not_utf8_are_refused(save, tmp_path):
    arguments = ["tokenize", "--tokenizer", tmp_path, "--prompt", "a"]
    assert str(tmp_path / "tokenizer.json") in refusal(*arguments)
    save(tiny("ab"))
    message = refusal(*arguments, "--prompt", os.fsdecode(b"\xff"))
    assert r'--prompt (sequence 2): the prompt "\xff" is not UTF-8' in message
