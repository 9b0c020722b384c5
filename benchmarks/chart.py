"""Draws the shares in the tables of docs/benchmarks.md: a row for each suite, a dot for each case.

python benchmarks/chart.py docs/benchmarks.md > docs/speed.svg
"""

import math
import re
import statistics
import sys
from html import escape
from pathlib import Path

LEFT, RIGHT, TOP, ROW = 290, 740, 34, 32
TICKS = 3, 10, 25, 50, 100, 200, 400, 2000


def suites(page):
    """The percentages that end a table's rows, by the third-level heading above them."""
    for section in re.split(r"(?m)^### ", page)[1:]:
        title, _, body = section.partition("\n")
        shares = re.findall(r"(?m) ([\d,]+)% \|$", body.partition("\n## ")[0])
        yield title, [int(each.replace(",", "")) for each in shares]


def across(share):
    low, high = TICKS[0], TICKS[-1]
    return LEFT + (RIGHT - LEFT) * math.log(min(max(share, low), high) / low) / math.log(high / low)


def text(x, y, words, anchor="middle"):
    return f'<text x="{x:.0f}" y="{y + 4}" text-anchor="{anchor}">{escape(words)}</text>'


def upright(x, top, bottom, colour, width=1):
    return f'<path d="M{x:.0f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def main():
    rows = [row for row in suites(Path(sys.argv[1]).read_text()) if row[1]]
    bottom = TOP + ROW * len(rows)
    size = f'width="{RIGHT + 30}" height="{bottom + 30}"'
    font = 'font-family="sans-serif" font-size="13"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>')
    print(f'<rect {size} fill="white"/>')
    print(text(RIGHT, 16, "Share of the peer's speed: each case, and the geometric mean", "end"))
    for tick in TICKS:
        print(upright(across(tick), TOP, bottom, "#555" if tick == 100 else "#ddd"))
        print(text(across(tick), bottom + 14, f"{tick}%"))
    for number, (title, shares) in enumerate(rows):
        y = TOP + ROW * number + ROW // 2
        print(text(LEFT - 14, y, title, "end"))
        for share in shares:
            print(f'<circle cx="{across(share):.0f}" cy="{y}" r="4" fill="#1f6fb5" opacity=".5"/>')
        print(upright(across(statistics.geometric_mean(shares)), y - 11, y + 11, "#c33", 3))
    print("</svg>")


if __name__ == "__main__":
    main()
