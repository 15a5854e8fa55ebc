"""`linkfit show` prints a saved model."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from linkfit.cli import console
from linkfit.cli.results import Output

EXAMPLES = """\b
Examples:
  linkfit show model.json
  linkfit show model.json --exp --table relativities.csv
"""


def show(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model that --save wrote.")],
    output: Output,
) -> None:
    """Print a saved model's summary."""
    from linkfit.api.loading import load

    output.require_writable([model])
    fit = load(model)
    text = output.text(fit, "wald", {})
    output.write(fit, "wald")
    console.show(text)
