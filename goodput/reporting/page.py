"""Sections as one HTML page that needs no other file and runs no script."""

import base64
import io
import warnings
from collections.abc import Sequence
from importlib.resources import files

import jinja2
import matplotlib
from matplotlib.figure import Figure

from goodput.reporting.blocks import Section
from goodput.spelling import printable
from goodput.version import VERSION


def render(title: str, subtitle: str, sections: Sequence[Section]) -> str:
    """The page. Every value is escaped on its way in."""
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (files(__package__) / name).read_text("utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    template = environment.get_template("page.html")
    return template.render(
        title=title, subtitle=subtitle, sections=sections, version=VERSION, embed=_embed
    )


def _embed(figure: Figure) -> str:
    """As an image, in which a browser runs nothing and whose styles stay its own."""
    svg = io.BytesIO()
    repeatable = matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "goodput"})
    with repeatable, warnings.catch_warnings():
        # The browser draws the text, with fonts for scripts that matplotlib's lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
