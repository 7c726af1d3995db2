"""docs/tensor-cores.md in exact fractions, for finite values."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np


class Format(NamedTuple):
    fraction_bits: int
    least_exponent: int


class Rule(NamedTuple):
    group: int
    kept_bits: int
    floor: int
    result_bits: int = 23


FORMATS = {
    "bf16": Format(7, -126),
    "f16": Format(10, -14),
    "tf32": Format(10, -126),
    "e4m3": Format(3, -6),
    "e5m2": Format(2, -14),
}
TWO = Fraction(2)


def rule_of(architecture: str, kind: str) -> Rule:
    is_new = architecture in ("sm_90", "sm_100", "sm_120")
    floor = -133 if is_new else -132
    if kind in ("e4m3", "e5m2") and architecture != "sm_100":
        return (
            Rule(32, 25, floor) if architecture == "sm_120" else Rule(16 << is_new, 13, floor, 13)
        )
    return Rule((4 if kind == "tf32" else 8) << is_new, 24 + is_new, floor)


def exponent_of(value: Fraction, least: int) -> int:
    return max(math.frexp(value)[1] - 1, least) if value else least


def rounded(value: float, form: Format) -> Fraction:
    unit = TWO ** (exponent_of(Fraction(value), form.least_exponent) - form.fraction_bits)
    return round(Fraction(value) / unit) * unit


def add_group(
    total: Fraction, pairs: list[tuple[Fraction, Fraction]], least: int, rule: Rule
) -> Fraction:
    exponents = [exponent_of(a, least) + exponent_of(b, least) for a, b in pairs if a * b]
    exponents += [exponent_of(total, -126)] if total else []
    unit = TWO ** (max([rule.floor, *exponents]) - rule.kept_bits)
    exact = unit * sum(int(term / unit) for term in [total, *(a * b for a, b in pairs)])
    last = TWO ** (exponent_of(exact, -126) - rule.result_bits)
    return int(exact / last) * last


def dot(x: list[float], w: list[float], bias: float, kind: str, architecture: str) -> float:
    form, rule = FORMATS[kind], rule_of(architecture, kind)
    pairs = [(rounded(a, form), rounded(b, form)) for a, b in zip(x, w, strict=True)]
    total = Fraction(bias)
    if architecture == "sm_100" and kind in ("e4m3", "e5m2"):
        for first in range(0, len(pairs), 32):
            part = Fraction(0)
            for bit in (0, 2):
                half = [it for k, it in enumerate(pairs[first : first + 32]) if k & 2 == bit]
                part = add_group(part, half, FORMATS["f16"].least_exponent, rule)
            total = Fraction(float(np.float32(float(total)) + np.float32(float(part))))
        return float(total)
    for first in range(0, len(pairs), rule.group):
        total = add_group(total, pairs[first : first + rule.group], form.least_exponent, rule)
    return float(total)
