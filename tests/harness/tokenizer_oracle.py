"""Compares `reprofarm tokenize` with the tokenizers library.

PYTHONPATH=tests python -m harness.tokenizer_oracle FILE... does so on 10,000 texts for each file.
"""

import sys

from tokenizers import Tokenizer

from harness.binary import run_json
from harness.texts import varied_texts

BATCH_BYTES = 1_000_000  # Well inside the kernel's limit on a command line.


def tokenize(path, texts):
    sequences, arguments, size = [], [], 0
    for number, text in enumerate(texts, 1):
        arguments += ["--prompt", text]
        size += len(text.encode()) + 32
        if size > BATCH_BYTES or number == len(texts):
            sequences += run_json("tokenize", "--tokenizer", path, *arguments)["sequences"]
            arguments, size = [], 0
    return sequences


def continuation(library, tokens):
    """The text that the library appends for `tokens` when they follow the prompt "a"."""
    prompt = [library.token_to_id("a")]
    start, whole = (
        library.decode(ids, skip_special_tokens=False) for ids in (prompt, prompt + tokens)
    )
    return whole.removeprefix(start)


def texts_for(path, count):
    added = Tokenizer.from_file(str(path)).get_added_tokens_decoder()
    return varied_texts(count, [added[number].content for number in sorted(added)])


def mismatches(path, texts):
    """The texts whose tokens, or the decoding of those, are not the library's."""
    library = Tokenizer.from_file(str(path))
    found = []
    for text, ours in zip(texts, tokenize(path, texts), strict=True):
        tokens = library.encode(text).ids
        if ours != {"tokens": tokens, "text": continuation(library, tokens)}:
            found.append(text)
    return found


if __name__ == "__main__":
    for file in sys.argv[1:]:
        wrong = mismatches(file, texts_for(file, 10_000))
        print(f"{file}: {len(wrong)} of 10000 texts differ", *map(ascii, wrong[:3]))
