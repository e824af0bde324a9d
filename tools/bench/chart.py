"""The README's chart: a row of marks for each case, on a logarithmic scale of time."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape

WIDTH, LEFT, RIGHT, TOP, ROW = 830, 275, 800, 76, 32
# Every colour has a contrast of at least 3 on white and on near-black, and each its own shape.
INK, OURS = "#737b85", "#1f83db"
MARKS = {
    "reading the row once": f'<rect x="-1" y="-7" width="2" height="14" fill="{INK}"/>',
    "Tombola": f'<circle r="5.5" fill="{OURS}"/>',
    "llama.cpp": '<rect x="-4.5" y="-4.5" width="9" height="9" fill="#d9650f"/>',
    "numpy": '<path d="M0 -6 L6 5 L-6 5 Z" fill="#2a9d68"/>',
}


@dataclass(frozen=True)
class Scale:
    least_us: float
    most_us: float

    def place(self, us: float) -> float:
        share = math.log(us / self.least_us, self.most_us / self.least_us)
        return round(LEFT + (RIGHT - LEFT) * share, 1)

    def ticks(self) -> list[int]:
        return [10**power for power in range(7) if self.least_us <= 10**power <= self.most_us]


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'


def _mark(name: str, x: float, y: float) -> str:
    return f'<g transform="translate({x} {y})">{MARKS[name]}</g>'


def _frame(title: str, scale: Scale, bottom: int) -> Iterator[str]:
    yield _text(10, 20, title, 'font-size="15" font-weight="bold"')
    for name, x in zip(MARKS, (LEFT, LEFT + 175, LEFT + 275, LEFT + 380), strict=True):
        yield _mark(name, x, 44) + _text(x + 11, 48.5, name)
    for us in scale.ticks():
        yield f'<path d="M{scale.place(us)} {TOP - 14} V{bottom}" stroke="{INK}" opacity="0.3"/>'
        yield _text(scale.place(us), bottom + 17, f"{us:,} µs", 'text-anchor="middle"')


def _row(name: str, times: Mapping[str, float], scale: Scale, y: int) -> Iterator[str]:
    places = {who: scale.place(us) for who, us in times.items()}
    first, last = min(places.values()), max(places.values())
    yield _text(LEFT - 20, y + 4.5, name, 'text-anchor="end"')
    yield f'<path d="M{first} {y} H{last}" stroke="{INK}" opacity="0.45"/>'
    yield from (_mark(who, x, y) for who, x in places.items())
    style = f'text-anchor="middle" font-size="11" fill="{OURS}"'
    yield _text(places["Tombola"], y - 9, f"{times['Tombola']:.1f}", style)


def chart(title: str, cases: Mapping[str, Mapping[str, float]]) -> str:
    """An SVG. Each case has microseconds under some of the names in MARKS."""
    every_us = [us for times in cases.values() for us in times.values()]
    scale = Scale(min(every_us), max(every_us))
    bottom = TOP + ROW * len(cases) - ROW // 2
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 28}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="13" fill="{INK}" role="img">',
        f"<title>{escape(title)}</title>",
        *_frame(title, scale, bottom),
    ]
    for index, (name, times) in enumerate(cases.items()):
        parts += _row(name, times, scale, TOP + ROW * index)
    return "\n".join([*parts, "</svg>\n"])
