"""What a fit may do. The model, its uncertainty and its rows each list what is valid for them.

An operation runs only if every list has it, so a new model or method refuses until someone has
made sure that it is right.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from linkfit.errors import DataError

# Each is spelt as an error message names it.
Operation = Literal[
    "actual_expected()",
    "anova()",
    "brant()",
    "check()",
    "ci='profile'",
    "compare",
    "contrasts()",
    "drop1()",
    "effects()",
    "estimate()",
    "f_test()",
    "gof()",
    "influence()",
    "interval()",
    "kind='prediction'",
    "means()",
    "overdispersion()",
    "plot()",
    "predict()",
    "pseudo_r2()",
    "rank",
    "report()",
    "residuals()",
    "robust()",
    "save()",
    "score()",
    "simulate()",
    "smooth()",
    "summary()",
    "table()",
    "test()",
    "validate()",
    "vcov",
    "vif()",
    "working_weights",
]
Operations = frozenset[Operation]

# These need only the estimate and the rows.
DESCRIPTIVE: Operations = frozenset(
    {
        *("summary()", "table()", "estimate()", "save()", "plot()", "report()", "check()", "rank"),
        *("predict()", "simulate()", "effects()", "means()", "residuals()", "score()"),
        *("actual_expected()", "pseudo_r2()", "contrasts()", "smooth()"),
    }
)
INTERVALS: Operations = frozenset({"vcov", "vif()", "interval()"})
WALD_TESTS: Operations = frozenset({"test()", "drop1()", "anova()"})
LIKELIHOOD_RATIOS: Operations = frozenset({"ci='profile'", "compare"})
# These leave out or resample rows, so the rows must be independent.
ROW_DELETION: Operations = frozenset({"robust()", "influence()", "validate()"})
FIT_TESTS: Operations = frozenset({"gof()", "overdispersion()"})
# Any model whose likelihood is a sum over independent rows can do these.
OF_A_LIKELIHOOD = DESCRIPTIVE | INTERVALS | WALD_TESTS | LIKELIHOOD_RATIOS | ROW_DELETION


@dataclass(frozen=True)
class AllowList:
    """The operations that are valid for `subject`, and why some of the others are not."""

    subject: str
    allowed: Operations
    reasons: Mapping[Operation, str] = field(default_factory=dict)  # with {} for the operation

    def require(self, operation: Operation) -> None:
        if operation not in self.allowed:
            general = f"{{}} is not valid for {self.subject}. Use another kind of fit."
            raise DataError(self.reasons.get(operation, general).replace("{}", operation))


def because(reason: str, *operations: Operation) -> dict[Operation, str]:
    """Give several operations the same reason."""
    return dict.fromkeys(operations, reason)


def also(*operations: Operation) -> Operations:
    """Make a set of operations whose spelling a type checker has seen."""
    return frozenset(operations)
