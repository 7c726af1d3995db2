"""Seeded texts that mix whatever tokenizers treat differently."""

import random

PROSE = """The quick brown fox doesn't jump; I'LL say we've WE'VE it'S they're I'd I'm it'\u017f
Über naïve Cửa Việt straße İstanbul ǅungla привет мир γειά κόσμε שלום مرحبا नमस्ते สวัสดี 漢字
こんにちは カタカナ 한국어 ქართული ሰላም camelCase HTTPServer"""
CODE = """def fibonacci(n): return x_1 == -> != # ## #include<a.h> {} [a,b] -- // /* */ 0x1F 1234567
3.14 1,000 ½ ٣٤ Ⅷ "s" \\n http://a/b?c=d <0x0A> <0x ▁ ▁▁ Ġ $$ ... _"""
EMOJI = ["🙂", "👩\u200d🚀", "👍🏽", "🇳🇴", "❤\ufe0f", "1\ufe0f\u20e3", "\U0001fae9"]
WORDS = PROSE.split() + CODE.split() + EMOJI
SPACES = " \t\n\r\x0b\x0c\x1c\x85\xa0\u1680\u180e\u2003\u200b\u2028\u202f\u3000\ufeff"
BLOCKS = [
    (0x1, 0x7F),  # ASCII, less the NUL that an argument cannot hold.
    (0x80, 0x24F),  # Latin.
    (0x300, 0x36F),  # Combining marks.
    (0x370, 0x6FF),  # Greek to Arabic.
    (0x900, 0xFFF),  # Indic scripts to Tibetan.
    (0x1100, 0x11FF),  # Hangul letters.
    (0x1E00, 0x2BFF),  # Accented letters and symbols.
    (0x3040, 0x30FF),  # Kana.
    (0x4E00, 0x9FFF),  # Han.
    (0xAC00, 0xD7A3),  # Hangul syllables.
    (0xF900, 0xFFFF),  # Compatibility forms.
    (0x10000, 0x1FAFF),  # Historic scripts and emoji.
    (0x20000, 0x10FFFF),  # Mostly unassigned.
]


def characters(choose, block, most):
    return "".join(chr(choose.randint(*block)) for _ in range(choose.randint(1, most)))


def piece(choose, added):
    kind = choose.randrange(10)
    if kind < 4:
        return choose.choice(["", " "]) + choose.choice(WORDS)
    if kind == 4:
        return choose.choice([" ", " ", "\n", "\t", "\r\n"]) * choose.choice([1, 1, 2, 3, 9, 40])
    if kind == 5:
        return "".join(choose.choices(SPACES, k=choose.randint(1, 3)))
    if kind == 6:
        return choose.choice("aeoAuωか각가") + characters(choose, (0x300, 0x345), 3)
    if kind == 7 and added:
        token = choose.choice(added)
        return choose.choice([token, token, token, token[:-1]])
    return characters(choose, choose.choice(BLOCKS), 5)


def varied_texts(count, added=(), seed=1):
    """`added` holds strings to mix in, whole and cut short."""
    choose = random.Random(seed)
    lengths = [choose.randint(0, 14) for _ in range(count)]
    return ["".join(piece(choose, added) for _ in range(length)) for length in lengths]
