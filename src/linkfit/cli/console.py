"""The commands print their results and messages here, and check where they may write."""

import re
import sys
from pathlib import Path

from linkfit.errors import DataError
from linkfit.models.types import MODEL_TYPES
from linkfit.present.digits import printable

_VALUE = r"""('[^']*'|"[^"]*"|[\w.\-]*\w)"""
_KEYWORDS = (
    "model|family|link|event|base|order|weights|freq|sampling_weights|offset|exposure|cluster|level|"
    "trials|threads|unseen|scale|ridge|l1_ratio|cv|draws|penalize|sep|decimal|thousands|encoding|"
    "sheet|header|footer|skip|missing|keep|text|numeric|strata|subset|versus|by|adjust|over|"
    "random|quadrature"
)
# The library's remedies are spelt like this on the command line.
_SPELLINGS = (
    (r"method='firth'", "--firth"),
    (r"(?:with )?exp=True", "--exp"),
    (r"(?:table|components)\(ci='profile'\)", "--profile"),
    (r"reml=True", "--reml"),
    (r"reml=False", "--no-reml"),
    (r"ci=['\"]profile['\"]", "--profile"),
    (r"kind='prediction'", "--interval prediction"),
    (r"kind=(?='(?:difference|ratio|link|odds_ratio)'|'[^']*' is not known)", "--kind "),
    (r"Choose some, as in at=\{.*\}", "Give --versus a value to compare the others with"),
    (r"labels= ", "--label "),
    (r"name, a number or an array", "name or a number"),
    (r"fill=True", "--fill"),
    (r"dayfirst=True", "--dayfirst"),
    (r"dayfirst=False", "--monthfirst"),
    (r"header=False", "--header 0"),
    (r"order=\[\.\.\.\]", "--order LOW,...,HIGH"),
    (r"linkfit\.bayes\b", "--bayes"),
    (r"linkfit\.path\b", "--l1-ratio"),
    (r"family=linkfit\.Tweedie\(([\d.]+)\)", r"--power \1"),
    (r"glm\(family='(\w+)'\)", r"--model glm --family \1"),
    (rf"(?<= )({'|'.join(MODEL_TYPES)})\(\)", r"--model \1"),
)


def in_flags(message: str) -> str:
    """Rewrite the keywords in a message of the library's as the command line's options."""
    for keyword, flag in _SPELLINGS:
        message = re.sub(keyword, flag, message)
    return re.sub(
        rf"(?<![^\s])({_KEYWORDS})={_VALUE}?",
        lambda found: f"--{found[1].replace('_', '-')} {found[2] or ''}".rstrip(),
        message,
    )


def show(text: str) -> None:
    """Print a result, and flush it so that a closed pipe is met now and not at exit."""
    print(text, flush=True)


def tell(text: str) -> None:
    """Print a message on standard error, so that it stays out of a pipe."""
    if sys.stderr is not None:
        print(printable(text), file=sys.stderr, flush=True)


def require_writable(inputs: list[Path], outputs: dict[str, Path | None]) -> None:
    """Refuse, before any work, an output that has no folder or would replace a file in use."""
    taken = [path.expanduser() for path in inputs]
    for flag, given in outputs.items():
        if given is None or str(given) == "-":
            continue
        path = given.expanduser()
        if not path.parent.is_dir():
            raise DataError(f"{flag} '{given}': the folder '{given.parent}' does not exist.")
        for other in taken:
            linked = path.is_file() and other.is_file() and path.samefile(other)
            if linked or (not path.exists() and path.resolve() == other.resolve()):
                raise DataError(f"{flag} '{given}' would overwrite '{other}'. Choose another name.")
        taken.append(path)
