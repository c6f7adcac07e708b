"""One picture of the speed-ups."""

from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from . import gpu, network, sizes, speed
from .comparison import Comparison
from .page import Section

Curves = dict[str, dict[int, float]]

PANELS: dict[str, dict[str, Comparison]] = {
    "All-reduce on host memory,\nagainst the faster MPI": {
        "2 processes, plain": speed.PLAIN,
        "2 processes, allocate": speed.ALLOCATE,
        "8 processes, allocate (Open MPI)": speed.EIGHT,
    },
    "All-reduce over TCP on loopback,\nagainst the faster of Open MPI and Gloo": {
        "2 processes, plain": network.TCP,
    },
    **{
        f"Other collectives, 2 processes, {mode},\nagainst the faster MPI": {
            comparison.ours.collective: comparison for comparison in comparisons
        }
        for mode, comparisons in speed.OTHERS.items()
    },
    **{
        f"All-reduce on one GPU, {stream},\nagainst NCCL's faster mode": {
            f"{comparison.ours.layout.ranks} threads": comparison for comparison in comparisons
        }
        for stream, comparisons in gpu.ALL_REDUCE["float32"].items()
    },
}


def draw(machines: list[Section], file: Path) -> None:
    panels = {
        title: curves
        for title, comparisons in PANELS.items()
        if (curves := _curves(comparisons, machines))
    }
    if not panels:
        raise ValueError("the results hold no comparison with a peer to plot")
    columns = min(2, len(panels))
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(5 * columns, 3.6 * rows), layout="constrained")
    for number, (title, curves) in enumerate(panels.items(), start=1):
        _draw_panel(figure.add_subplot(rows, columns, number), title, curves)
    # The same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "jccl", "svg.fonttype": "none"}):
        figure.savefig(file, metadata={"Date": None})


def _curves(comparisons: dict[str, Comparison], machines: list[Section]) -> Curves:
    curves = {}
    for label, comparison in comparisons.items():
        rivals = [rival.label for rival in comparison.rivals]
        measured = (machine.speedups(str(comparison.ours), rivals) for machine in machines)
        if curve := next(filter(None, measured), None):
            curves[label] = curve
    return curves


def _draw_panel(axes: Axes, title: str, curves: Curves) -> None:
    for (label, speedups), marker in zip(curves.items(), "os^D", strict=False):
        axes.plot(list(speedups), list(speedups.values()), marker=marker, label=label)
    axes.axhline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.set_yscale("log", base=2)
    ticks = sorted({size for speedups in curves.values() for size in speedups})
    axes.set_xticks(ticks, [sizes.name(size) for size in ticks], fontsize="small")
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, 0.45), max(high, 4.4))
    axes.yaxis.set_major_formatter("{x:g}x")
    axes.set_ylabel("jccl's speed-up")
    axes.set_title(title, fontsize="medium")
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
