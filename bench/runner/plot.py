"""Draws the all-reduce's speed-up at each size as SVG, with logarithmic axes."""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil, floor, log2

from .job import size_name
from .tables import Row

# A panel shows these rows, each from the first machine that has it.
PANELS = {
    "Shared memory, against the fastest MPI": ("all_reduce-2", "all_reduce-8"),
    "TCP, against the faster of Open MPI and Gloo": ("tcp",),
    "One GPU, against NCCL's faster mode": tuple(f"gpu-{n}:all_reduce/float/" for n in (2, 4, 8)),
}
CAPTION = "The speed-up of a float32 all-reduce at each size. Above 1x, jccl is faster."
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7")
PANEL_WIDTH, HEIGHT = 330, 345
LEFT, RIGHT, TOP, BOTTOM = 45, 305, 35, 230
LINE_HEIGHT = 16

Curves = Mapping[str, Mapping[int, float]]


def svg(rows: Sequence[Row]) -> str:
    panels = {title: curves for title, names in PANELS.items() if (curves := select(rows, names))}
    values = [v for curves in panels.values() for curve in curves.values() for v in curve.values()]
    exponents = range(floor(log2(min([0.5, *values]))), ceil(log2(max([2, *values]))) + 1)
    width = PANEL_WIDTH * max(1, len(panels))
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{HEIGHT}"'
        f' viewBox="0 0 {width} {HEIGHT}" font-family="sans-serif" font-size="11">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(width / 2, HEIGHT - 5, CAPTION, "middle"),
    ]
    for number, (title, curves) in enumerate(panels.items()):
        lines += [f'<g transform="translate({number * PANEL_WIDTH})">']
        lines += [*panel(title, curves, exponents), "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def select(rows: Sequence[Row], names: Sequence[str]) -> Curves:
    curves: dict[str, dict[int, float]] = {}
    for row in rows:
        if row.name in names and (speedups := row.comparison.speedups_by_size()):
            curves.setdefault(row.title.removeprefix("All-reduce, ").replace("`", ""), speedups)
    return curves


def panel(title: str, curves: Curves, exponents: range) -> Iterator[str]:
    sizes = sorted({size for curve in curves.values() for size in curve})
    first, last = round(log2(sizes[0])), round(log2(sizes[-1]))

    def x(size: int) -> float:
        return LEFT + (RIGHT - LEFT) * (log2(size) - first) / max(1, last - first)

    def y(speedup: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (log2(speedup) - exponents[0]) / (len(exponents) - 1)

    yield text((LEFT + RIGHT) / 2, TOP - 15, title, "middle")
    for speedup in (2.0**exponent for exponent in exponents):
        colour = "black" if speedup == 1 else "#ddd"
        yield f'<path d="M{LEFT} {y(speedup):.1f}H{RIGHT}" stroke="{colour}"/>'
        yield text(LEFT - 5, y(speedup) + 4, f"{speedup:g}x", "end")
    for size in (1 << exponent for exponent in range(last, first - 1, -6)):
        yield f'<path d="M{x(size):.1f} {TOP}V{BOTTOM}" stroke="#ddd"/>'
        yield text(x(size), BOTTOM + LINE_HEIGHT, size_name(size), "middle")
    for number, (label, curve) in enumerate(curves.items()):
        colour = COLOURS[number % len(COLOURS)]
        style = f'fill="none" stroke="{colour}" stroke-width="2"'
        points = " ".join(f"{x(size):.1f},{y(value):.1f}" for size, value in curve.items())
        legend = BOTTOM + (number + 2.5) * LINE_HEIGHT
        yield f'<polyline points="{points}" {style}/>'
        dots = "".join(f"M{point}h0" for point in points.split())
        yield f'<path d="{dots}" stroke="{colour}" stroke-width="5" stroke-linecap="round"/>'
        yield f'<path d="M{LEFT} {legend - 4:.1f}h20" {style}/>'
        yield text(LEFT + 26, legend, label, "start")


def text(x: float, y: float, content: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{content}</text>'
