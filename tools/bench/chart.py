"""The README's chart: a row of dots for each case, on a logarithmic scale of time."""

import math
from collections.abc import Iterator, Mapping
from html import escape

WIDTH, LEFT, RIGHT, TOP, ROW = 820, 250, 790, 76, 32
LEAST_US, MOST_US = 3, 15_000
# Every colour has a contrast of at least 3 on white and on near-black, and each its own shape.
INK = "#737b85"
MARKS = {
    "reading the row once": f'<rect x="-1" y="-7" width="2" height="14" fill="{INK}"/>',
    "Tombola": '<circle r="5.5" fill="#1f83db"/>',
    "llama.cpp": '<rect x="-4.5" y="-4.5" width="9" height="9" fill="#d9650f"/>',
    "numpy": '<path d="M0 -6 L6 5 L-6 5 Z" fill="#2a9d68"/>',
}


def _place(us: float) -> float:
    return round(LEFT + (RIGHT - LEFT) * math.log(us / LEAST_US, MOST_US / LEAST_US), 1)


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'


def _mark(name: str, x: float, y: float) -> str:
    return f'<g transform="translate({x} {y})">{MARKS[name]}</g>'


def _frame(title: str, bottom: int) -> Iterator[str]:
    yield _text(10, 20, title, 'font-size="15" font-weight="bold"')
    for name, x in zip(MARKS, (LEFT, LEFT + 175, LEFT + 275, LEFT + 380), strict=True):
        yield _mark(name, x, 44) + _text(x + 11, 48.5, name)
    for us in (10, 100, 1000, 10_000):
        yield f'<path d="M{_place(us)} {TOP - 14} V{bottom}" stroke="{INK}" opacity="0.3"/>'
        yield _text(_place(us), bottom + 17, f"{us:,} µs", 'text-anchor="middle"')


def _row(name: str, times: Mapping[str, float], y: int) -> Iterator[str]:
    yield _text(LEFT - 8, y + 4.5, name, 'text-anchor="end"')
    first, last = _place(min(times.values())), _place(max(times.values()))
    yield f'<path d="M{first} {y} H{last}" stroke="{INK}" opacity="0.45"/>'
    yield from (_mark(who, _place(us), y) for who, us in times.items())
    ours = times["Tombola"]
    style = 'text-anchor="middle" font-size="11" fill="#1f83db"'
    yield _text(_place(ours), y - 9, f"{ours:.1f}", style)


def chart(title: str, cases: Mapping[str, Mapping[str, float]]) -> str:
    """An SVG. Each case has microseconds under some of the names in MARKS."""
    bottom = TOP + ROW * len(cases) - ROW // 2
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 28}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="13" fill="{INK}" role="img">',
        f"<title>{escape(title)}</title>",
        *_frame(title, bottom),
    ]
    for index, (name, times) in enumerate(cases.items()):
        parts += _row(name, times, TOP + ROW * index)
    return "\n".join([*parts, "</svg>\n"])
