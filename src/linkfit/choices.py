"""The values that keywords choose among, as types, so that editors complete them."""

from typing import Literal

FamilyName = Literal[
    "gaussian",
    "binomial",
    "poisson",
    "gamma",
    "inverse_gaussian",
    "quasipoisson",
    "quasibinomial",
    "negbin",
    "tweedie",
]
CountFamily = Literal["poisson", "negbin"]
CumulativeLink = Literal["logit", "probit", "cloglog", "cauchit"]
LinkName = Literal["identity", "log", CumulativeLink, "inverse", "inverse_squared", "sqrt"]
GLMMethod = Literal["ml", "firth"]
PenaltyRule = Literal["min", "1se"]

IntervalMethod = Literal["wald", "profile"]
AnovaType = Literal[1, 2, 3]
SandwichKind = Literal["HC0", "HC1", "HC2", "HC3"]
Scale = Literal["response", "link", "pmf", "count", "zero"]
UnseenLevel = Literal["error", "nan", "base"]
Unseen = Literal[UnseenLevel, "average"]
AveragedRandom = Literal["average", "zero"]
RandomChoice = Literal["fitted", "zero", "average"]
IntervalKind = Literal["confidence", "prediction"]
EffectKind = Literal["difference", "ratio"]
ContrastKind = Literal[EffectKind, "link", "odds_ratio"]
Adjustment = Literal["tukey", "holm", "bonferroni", "none"]
MeansOver = Literal["data", "balanced"]
ResidualKind = Literal["response", "pearson", "deviance", "working", "studentized", "quantile"]
FitTestKind = Literal["deviance", "pearson", "hosmer_lemeshow"]
PathPlotKind = Literal["path", "cv"]
PlotKind = Literal[
    "residuals",
    "qq",
    "influence",
    "forest",
    "effect",
    "roc",
    "pr",
    "calibration",
    "rootogram",
    "lift",
    "random",
    "smooth",
    "event",
]
TableStatistic = Literal[
    "response",
    "model",
    "errors",
    "nobs",
    "clusters",
    "groups",
    "random",
    "icc",
    "r2",
    "adj_r2",
    "within_r2",
    "sigma",
    "deviance",
    "loglik",
    "aic",
    "bic",
]
