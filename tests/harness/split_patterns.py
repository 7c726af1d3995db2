"""Split patterns of published tokenizers, by the family of models that uses each.

Most are as llama.cpp's src/llama-vocab.cpp records them, and the rest as other projects quote them.
"""

from harness.tokenizer_styles import LLAMA3_REGEX, QWEN_REGEX, TEKKEN_REGEX

SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
CJK = r"[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]"
NON_CJK_WORD = rf"(?:(?:(?!{CJK})\p{{L}})\p{{M}}*)+"
THOUSANDS = r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))"


def cased_words(restriction=""):
    upper = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}" + restriction + "]"
    lower = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}" + restriction + "]"
    return f"{LEAD}{upper}*{lower}+{SUFFIX}?|{LEAD}{upper}+{lower}*{SUFFIX}?"


def any_of(*alternatives):
    return "|".join(alternatives)


PUBLISHED_PATTERNS = {
    "bailing": any_of(
        r"'(?i:[sdmt]|ll|ve|re)",
        LEAD + r"+\p{L}+|\p{N}",
        SYMBOLS + r"+[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+",
    ),
    "bloom": r" ?[^(\s|.,!?…。，、।۔،)]+",  # noqa: RUF001
    "chameleon images": "(IMGIMG)((A|B|C|D|E|F|G|H|I){1,4})Z",
    "chameleon sentinels": "<sentinel:[0-9]+>",
    "cl100k": any_of(
        r"'(?i:[sdmt]|ll|ve|re)",
        LEAD + r"+\p{L}+|\p{N}{1,3}",
        SYMBOLS + r"+[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+",
    ),
    "deepseek llm": r"\s+$",
    "deepseek v3": any_of(
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+""",
        r"[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*",
        SPACES,
    ),
    "exaone moe": any_of(
        SUFFIX,
        LEAD + r"(?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)+|\p{N}",
        SYMBOLS + r"[\r\n/]?|\s*[\r\n]|\s+(?!\S)|\s+",
    ),
    "jais 2": any_of(
        LLAMA3_REGEX.removesuffix(r"|\s+(?!\S)|\s+"),
        *[rf"\s{{{count}}}(?!\S)" for count in (512, 256, 128, 64, 32, 16, 8, 4, "1,2")],
        r"\s{1}",
    ),
    "k2 horizon": LLAMA3_REGEX.replace(r"\p{L}+", r"(?:\p{L}|\p{M}|\u200C|\u200D)+"),
    "kimi k2": any_of(
        r"[\p{Han}]+", cased_words(r"&&[^\p{Han}]"), r"\p{N}{1,3}", SYMBOLS + r"[\r\n]*", SPACES
    ),
    "o200k": any_of(cased_words(), r"\p{N}{1,3}", SYMBOLS + r"[\r\n/]*", SPACES),
    "qwen 3.5": QWEN_REGEX.replace(r"\p{L}+", r"[\p{L}\p{M}]+").replace(r"[^\s", r"[^\s\p{M}"),
    "raon": any_of(
        f" ?{CJK}+| ?{NON_CJK_WORD}(?: {NON_CJK_WORD})*", THOUSANDS, SYMBOLS + r"[\r\n/]*", SPACES
    ),
    "superbpe digits": r"(?=(\d{3})+(?!\d))",
    "tekken with thousands": TEKKEN_REGEX.replace(r"|\p{N}|", rf"|{THOUSANDS}|\p{{N}}{{1,2}}|"),
    "tiny aya digits": r"\d{1,3}(?=(?:\d{3})*\b)",
    "zonos 3": r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)",
}
