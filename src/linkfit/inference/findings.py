"""The statistician looking over the user's shoulder."""

from linkfit.inference.caveats import Finding, caveats
from linkfit.inference.fitted import Fitted


def cheap_findings(fitted: Fitted) -> list[Finding]:
    """Those that the summary shows: they cost next to nothing, and a loaded fit has them too."""
    return list(caveats(fitted))
