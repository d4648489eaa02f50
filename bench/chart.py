"""Draws a race as an SVG: one bar for each workload, from parity with the best peer."""

import math
from collections.abc import Mapping
from pathlib import Path
from xml.sax.saxutils import escape

LEFT, PLOT, RIGHT, TOP, ROW = 190, 480, 60, 56, 20
WIN, LOSS, GRID, INK = "#2a7ab0", "#c8502d", "#d5d9dd", "#24292f"


def label(x: float, y: float, text: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{style}>{escape(text)}</text>'


def write_chart(path: Path, title: str, ratios: Mapping[str, float]) -> None:
    """The scale is logarithmic, so that a loss by half is as long as a win by double."""
    low = min(math.floor(math.log2(min(ratios.values()))), 0)
    high = max(math.ceil(math.log2(max(ratios.values()))), 1)
    width, bottom = LEFT + PLOT + RIGHT, TOP + ROW * len(ratios)

    def place(ratio: float) -> float:
        return LEFT + PLOT * (math.log2(ratio) - low) / (high - low)

    parts = [
        f'<rect width="{width}" height="{bottom + 12}" fill="white"/>',
        label(12, 22, title, style=' font-weight="bold"'),
    ]
    for tick in (2.0**power for power in range(low, high + 1)):
        colour = INK if tick == 1 else GRID
        parts.append(f'<path d="M{place(tick):.1f} {TOP - 4}V{bottom}" stroke="{colour}"/>')
        parts.append(label(place(tick), TOP - 10, f"{tick:g}x", "middle"))
    for row, name in enumerate(sorted(ratios, key=ratios.__getitem__, reverse=True)):
        ratio, top = ratios[name], TOP + ROW * row
        start, end = sorted((place(1), place(ratio)))
        parts += [
            label(LEFT - 10, top + 13, name, "end"),
            f'<rect x="{start:.1f}" y="{top + 2}" width="{end - start:.1f}" height="{ROW - 6}"'
            f' fill="{WIN if ratio >= 1 else LOSS}"/>',
            label(end + 5, top + 13, f"{ratio:.2f}x"),
        ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 12}"'
        f' font-family="sans-serif" font-size="12" fill="{INK}">'
    )
    path.write_text("\n".join([opening, *parts, "</svg>\n"]))
