"""Rewrite docs/validation.md.

    python -m benchmarks.validation [--trace fault_trace.json] [--drill]

The backtest needs the InfiniteHBD trace, and the drills need ten quiet minutes. Without their
option, those sections stay as they are.
"""

import argparse
import re
import textwrap
from pathlib import Path

from benchmarks import backtest, drills, published
from goodput.files.atomic import write_file

PAGE = Path(__file__).parent.parent / "docs" / "validation.md"
OPENING = """\
# Validation

`python -m benchmarks.validation --trace fault_trace.json --drill` writes this page.

## Against theory

`make test` holds the product to these on every change:

- Worked cases for each rule and each mechanism, in both simulators.
- Both simulators against the exact formulas, within four standard errors, at an MTBF of one hour.
- The simulators against each other, run by run, on 1,200 random scenarios, with each ledger summing
  to wall time.
- The planner within 0.05 point of brute force, on one, two and three tiers.
- 95% confidence intervals that cover the exact answer about 95% of the time.
"""


def wrapped(markdown: str) -> str:
    """With each paragraph of prose filled to 100 columns."""
    return "\n\n".join(
        textwrap.fill(block, 100, break_on_hyphens=False) if block[0] not in "#|-" else block
        for block in markdown.strip().split("\n\n")
    )


def main() -> None:
    """Compute the sections asked for, and keep the others."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trace", help="fault_trace.json of stepfun-ai/InfiniteHBD-Trace")
    parser.add_argument("--drill", action="store_true", help="run two drills of 20 kills")
    asked = parser.parse_args()
    fresh = [published.section()]
    fresh += [backtest.section(asked.trace)] if asked.trace else []
    fresh += [drills.section()] if asked.drill else []
    old = re.split(r"(?m)^(?=## )", PAGE.read_text())[2:] if PAGE.exists() else []
    sections = {text.partition("\n")[0]: wrapped(text) for text in (*old, *fresh)}
    write_file(PAGE, "\n".join((OPENING, "\n\n".join(sections.values()))) + "\n")


if __name__ == "__main__":
    main()
