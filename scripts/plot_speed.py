"""Draws the chart of docs/performance.md from the JSON of `reprofarm bench gemm`.

python scripts/plot_speed.py build-results/gemm.json > docs/speed.svg
"""

import json
import math
import sys
from html import escape
from pathlib import Path
from statistics import geometric_mean

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 720, 380, 60, 150, 40, 50
LEAST_TFLOPS, MOST_TFLOPS = 1, 1000
# An arithmetic's label, colour and dashes.
SERIES = {
    "vendor-bf16": ("cuBLAS BF16", "#6b7280", "2 4"),
    "block": ("block", "#be123c", "12 4"),
    "integer": ("integer", "#047857", "10 3 2 3"),
    "vendor-fp32": ("cuBLAS FP32", "#b45309", "7 4"),
    "ordered": ("ordered", "#1d4ed8", "none"),
}


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#111") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{escape(words)}</text>'


def height_of(tflops: float) -> float:
    share = math.log(tflops / LEAST_TFLOPS) / math.log(MOST_TFLOPS / LEAST_TFLOPS)
    return HEIGHT - BOTTOM - share * (HEIGHT - TOP - BOTTOM)


def rule(tflops: float, colour: str) -> str:
    return f'<path d="M{LEFT} {height_of(tflops):.0f}H{WIDTH - RIGHT}" stroke="{colour}"/>'


def main() -> None:
    result = json.loads(Path(sys.argv[1]).read_text())
    counts = sorted({row["m"] for row in result["rows"]})

    def across(m: int) -> float:
        return LEFT + math.log(m) / math.log(counts[-1]) * (WIDTH - LEFT - RIGHT)

    def speed(arithmetic: str, m: int) -> float:
        rows = [row for row in result["rows"] if (row["arithmetic"], row["m"]) == (arithmetic, m)]
        return geometric_mean(2e-6 * m * row["n"] * row["k"] / row["microseconds"] for row in rows)

    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="#fff"/>']
    parts.append(text(LEFT, 22, f"TFLOP/s on {result['model']}, geometric mean", "start"))
    parts.append(text((LEFT + WIDTH - RIGHT) / 2, HEIGHT - 10, "M, the rows of x"))
    for tflops in (1, 10, 100, 1000):
        parts += [
            rule(tflops, "#e5e7eb"),
            text(LEFT - 8, height_of(tflops) + 4, str(tflops), "end"),
        ]
    parts += [text(across(m), HEIGHT - BOTTOM + 18, str(m)) for m in counts if m.bit_count() == 1]
    peak = result["peak_flops"] / 1e12
    parts += [rule(peak, "#111"), text(LEFT + 4, height_of(peak) - 4, "FP32 peak", "start")]
    label_height = 0.0
    for arithmetic, (label, colour, dashes) in SERIES.items():
        points = " ".join(f"{across(m):.0f},{height_of(speed(arithmetic, m)):.0f}" for m in counts)
        style = f'fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'
        label_height = max(label_height + 16, height_of(speed(arithmetic, counts[-1])))
        parts.append(f'<polyline points="{points}" {style}/>')
        parts.append(text(WIDTH - RIGHT + 8, label_height, label, "start", colour))
    size = f'viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" font-family="sans-serif" font-size="13"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
