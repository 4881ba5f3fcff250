"""A heat map of goodput, with each cell's figure written in it."""

from collections.abc import Sequence
from dataclasses import dataclass

from .parts import draw, layer, number, tips, words


@dataclass(frozen=True)
class Cell:
    """One case."""

    column: str
    row: str
    goodput: float
    detail: str = ""
    chosen: bool = False


def show(
    cells: Sequence[Cell], across: tuple[str, Sequence[str]], up: tuple[str, Sequence[str]]
) -> None:
    """`across` and `up` are each axis's title and its values in order."""
    goodputs = sorted(cell.goodput for cell in cells)
    # A few very poor cases would take the whole range of colour from those worth telling apart.
    least = min(goodputs[len(goodputs) // 8], goodputs[-1] - 1e-4)
    rows = [
        {
            "column": cell.column,
            "row": cell.row,
            "shade": (shade := max(0.0, (cell.goodput - least) / (goodputs[-1] - least)) ** 2),
            "ink": "#fff" if shade > 0.62 else "#111",
            "label": [f"{cell.goodput:.1%}", *filter(None, [cell.detail])],
            "chosen": cell.chosen,
            "Case": f"{cell.column}, {cell.row}",
            "Goodput": f"{cell.goodput:.2%}",
        }
        for cell in cells
    ]
    x = words("column", across[0], labelAngle=0) | {"scale": {"domain": list(across[1])}}
    y = words("row", up[0]) | {"scale": {"domain": list(up[1])[::-1]}}
    fill = number(
        "shade",
        scale={"range": ["#EEF4FA", "#0B5394"], "interpolate": "lab", "domain": [0, 1]},
        legend=None,
    )
    detailed = any(cell.detail for cell in cells)
    text = {"type": "text", "fontSize": 13, "dy": -7 * detailed}
    ink = {"field": "ink", "type": "nominal", "scale": None}
    frame = {"type": "rect", "filled": False, "stroke": "#E69F00", "strokeWidth": 3}
    tooltip = tips("Case", "Goodput")
    layers = [
        layer(rows, {"type": "rect"}, x=x, y=y, fill=fill, tooltip=tooltip),
        layer(rows, text, x=x, y=y, text={"field": "label"}, color=ink, tooltip=tooltip),
        layer([row for row in rows if row["chosen"]], frame, x=x, y=y),
    ]
    draw(layers, 70 + len(up[1]) * (50 if detailed else 32))
