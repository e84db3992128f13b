"""Draw the speed-ups of a race as an SVG: python chart.py RESULTS.json CHART.svg

RESULTS.json is what `race.py --json` writes. A bar is the fastest peer's time over sofie's, on a logarithmic axis.
"""

import json
import math
import sys
from html import escape
from pathlib import Path

WIDTH, ROW, TOP, LEFT, RIGHT = 720, 22, 44, 170, 60
TITLE = "Speed-up over the fastest peer, on one thread, at each model's own precision"


def speed_up(times: dict[str, float]) -> float:
    return min(time for engine, time in times.items() if engine != "sofie") / times["sofie"]


def chart(ratios: dict[str, float]) -> str:
    low, high = math.floor(math.log2(min(1, *ratios.values()))), math.ceil(math.log2(max(2, *ratios.values())))
    bottom = TOP + ROW * len(ratios)

    def x(ratio: float) -> float:
        return round(LEFT + (math.log2(ratio) - low) / (high - low) * (WIDTH - LEFT - RIGHT), 1)

    parts = [f'<rect width="{WIDTH}" height="{bottom + 30}" fill="white"/>']
    parts.append(f'<text x="{LEFT}" y="24" font-weight="bold">{TITLE}</text>')
    for tick in (2.0**power for power in range(low, high + 1)):
        parts.append(f'<path d="M{x(tick)} {TOP - 4}V{bottom}" stroke="{"#444" if tick == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x(tick)}" y="{bottom + 18}" text-anchor="middle">{tick:g}×</text>')
    for row, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda item: -item[1])):
        y, (start, end) = TOP + ROW * row, sorted([x(1), x(ratio)])
        colour = "#2b6cb0" if ratio >= 1 else "#c53030"
        parts.append(f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>')
        parts.append(f'<rect x="{start}" y="{y}" width="{end - start:.1f}" height="{ROW - 5}" fill="{colour}"/>')
        parts.append(f'<text x="{end + 6:.1f}" y="{y + 13}">{ratio:.2f}×</text>')
    frame = f'viewBox="0 0 {WIDTH} {bottom + 30}" width="{WIDTH}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])


if __name__ == "__main__":
    results = json.loads(Path(sys.argv[1]).read_text())
    raced = {name: speed_up(times) for name, times in results.items() if "sofie" in times and len(times) > 1}
    Path(sys.argv[2]).write_text(chart(raced), encoding="utf-8")
