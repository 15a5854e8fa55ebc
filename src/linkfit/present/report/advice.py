"""What to do about each finding, for a reader who will never call a function."""

import re

from linkfit.models.fitted import Finding

_CODE = re.compile(r"\w\(|\w=|linkfit\.|--\w")
_ASK = "Ask whoever fitted the model to look into this before you rely on the results."
_ADVICE = {
    "separation": "Do not quote a size for those effects. Merge rare levels with others, or refit "
    "with a method that keeps estimates finite, such as a penalty or a Bayesian prior.",
    "no_inflation": "A plain count model will do, or a hurdle model if zeros are too few.",
    "no_overdispersion": "Nothing is wrong. The simpler Poisson model gives the same answers.",
    "power_at_limit": "A gamma model gives the same answers. Compare it with an inverse Gaussian.",
    "saturated": "Do not rely on the estimates. Refit with fewer terms, more rows or a penalty.",
    "no_design_df": "Refit with fewer terms.",
    "heavy_tail": "Read the interval and not the estimate, or refit with a prior of lighter tails.",
    "not_whole_numbers": "The estimates and their intervals can be used. If the response is a rate "
    "or a share, a model of the counts behind it would say more.",
    "weights_are_trials": "Make sure that each weight is a number of trials. If the weights count "
    "repeated rows or come from a survey, the model should be refitted as such.",
    "doubtful_event": "Make sure that you mean this outcome. If not, every effect is reversed.",
    "few_clusters": "Treat borderline results with caution. More clusters would settle them.",
    "overdispersion": "Take the intervals on this page as too narrow. Refit with a model that "
    "allows for the extra variation.",
    "zero_inflation": "Do not trust the model's chance of a zero. A negative binomial, "
    "zero-inflated or hurdle model may fit better.",
    "few_events": "Take the sizes of the effects as rough, and probably overstated. Refit with "
    "fewer terms, or gather more data.",
    "imbalance": "Judge the model by how well it ranks the rows and by its calibration, and not by "
    "the share that it classes correctly.",
    "odds_not_risk": "Do not read “odds” as “chance”. The table of average effects gives the "
    "change in the probability itself.",
    "collinearity": "Read those terms together, and not one by one. To tell them apart, drop or "
    "combine some and refit.",
    "influence": "Check those rows for recording errors, and see whether the conclusions hold "
    "without them.",
    "proportional_odds": "Take those effects as rough averages over the cuts. A model with a slope "
    "for each cut would show how they differ.",
    "identifier": "Leave that column out and refit, unless it stands for time.",
    "totals": "Do not add up the predictions, as for a budget, until this is explained. Look for a "
    "missed curve or a wrong exposure.",
    "singular": "Nothing is wrong, and the estimates can be used. With few groups, though, a "
    "difference between them may be real and still go unseen.",
    "few_groups": "Take the size of the differences between those groups as rough. More groups "
    "would settle it; or refit with a coefficient for each group.",
    "poor_laplace": "Take the differences between groups, and the sizes of the effects, as rough. "
    "A refit with an exact integral, which needs a single random effect, would show how rough.",
    "laplace_instead": "Take the differences between groups as rough, and predictions for new "
    "groups too. A refit with the usual link would avoid this.",
    "incidental_parameters": "Do not take these results at face value. A refit with random "
    "effects for those groups would show how far off they are.",
    "basis_too_small": "That curve may bend more than the model lets it. Take its finer shape as "
    "rough, and refit with more room for bends to see whether it changes.",
    "concurvity": "Read those curves together, and not one by one: the data cannot say which of "
    "them the pattern belongs to. The predictions can be used.",
    "no_rows": "A report made when the model is fitted has every check, and more plots.",
}


def in_plain_words(finding: Finding) -> Finding:
    """Replace a remedy that is written for a programmer."""
    if not _CODE.search(finding.remedy):
        return finding
    return finding._replace(remedy=_ADVICE.get(finding.code, _ASK))
