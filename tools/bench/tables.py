"""Prints Markdown tables. A figure that misses its target is marked."""

from collections.abc import Iterable


def line(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(title: str, columns: Iterable[str]) -> None:
    first, *rest = columns
    print(f"\n### {title}\n")
    line(first, *rest)
    print("|---|" + "--:|" * len(rest))


def against(value: float, met: bool, digits: int = 2) -> str:
    return f"{value:.{digits}f}" if met else f"**{value:.{digits}f} missed**"
