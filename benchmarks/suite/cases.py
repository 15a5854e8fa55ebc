"""What is timed: each case is a problem and its contenders. Names after "R:" are in peers.R."""

from dataclasses import dataclass, replace

from suite.workloads import Spec


@dataclass(frozen=True)
class Case:
    spec: Spec
    peers: str = ""
    target: float | None = None  # speed-up over the fastest right peer
    ours: str = "linkfit"
    method: str = ""  # time this method of the fit, not the fit
    base: str = ""  # the case that this one is shown relative to
    patience: float = 1  # times the usual cap on a peer


def logistic(*shape, **more):
    return Spec("glm", "binomial", *shape, **more)


def poisson(*shape, **more):
    return Spec("glm", "poisson", *shape, **more)


RATING, FEW = (5, 8, 12, 20, 30, 50, 100, 500), (5, 12, 50)
SKLEARN, FAST = "sklearn sklearn_lbfgs", "glum rustystats R:fixest"
RACE = {
    "small": Case(logistic(300, 5, (3,)), "statsmodels glum rustystats R:glm R:fastglm", 0.8),
    "medium": Case(logistic(20_000, 10, (4, 12)), f"statsmodels {FAST} R:glm R:fastglm", 3),
    "ols": Case(Spec("lm", "gaussian", 1_000_000, 50), f"statsmodels sklearn {FAST}", 3),
    "logit": Case(logistic(1_000_000, 50), f"statsmodels {SKLEARN} glum rustystats R:fastglm", 7),
    "logit_wide": Case(logistic(50_000, 1000), f"statsmodels {SKLEARN} glum R:fastglm", 1),
    "frequency": Case(poisson(1_000_000, 5, RATING), FAST, 16),
    "severity": Case(Spec("glm", "gamma", 1_000_000, 5, RATING), FAST, 16),
    "rare_claims": Case(poisson(500_000, 5, (*FEW, 1500), shift=-4.0), "glum R:fixest", 7),
    "many_levels": Case(poisson(1_000_000, 5, (20, 20_000)), "R:fixest", 5),
    "negbin": Case(
        Spec("negbin", "negbin", 200_000, 20), "statsmodels rustystats R:MASS R:fixest", 7
    ),
    "multinomial": Case(
        Spec("multinomial", "multinomial", 100_000, 20), f"statsmodels {SKLEARN}", 5
    ),
    "ordinal": Case(Spec("ordinal", "ordinal", 100_000, 20), "statsmodels R:ordinal R:rms", 10),
    "zeroinfl": Case(Spec("zeroinfl", "zip", 100_000, 10), "statsmodels R:pscl", 25),
    "firth": Case(Spec("firth", "binomial", 20_000, 30), "firthmodels R:brglm2", 2),
    "lasso_tall": Case(Spec("path", "binomial", 100_000, 100), "adelie R:glmnet", 4),
    "lasso_square": Case(Spec("path", "binomial", 5_000, 2_000), "adelie R:glmnet", 4),
    "lasso_wide": Case(Spec("path", "gaussian", 500, 20_000), "sklearn adelie R:glmnet", 2),
}

UNTUNED = {
    "sorted": Case(logistic(300_000, 10, FEW, twist="sorted"), FAST),
    "rare_events": Case(logistic(300_000, 20, shift=-7.0), "glum rustystats R:fastglm"),
    "probit": Case(logistic(300_000, 20, link="probit"), "statsmodels R:fastglm R:fixest"),
    "cloglog": Case(logistic(300_000, 20, link="cloglog"), "glum R:fastglm R:fixest"),
    "weights": Case(Spec("glm", "gamma", 300_000, 10, FEW, twist="weights"), FAST),
    "splines": Case(poisson(300_000, 5, (12,), twist="splines"), "glum R:fastglm R:fixest"),
    "interaction": Case(poisson(300_000, 5, (12, 30, 50), twist="interaction"), FAST),
    "strings": Case(poisson(300_000, 5, (*FEW, 200), twist="strings"), FAST),
    "narrow_types": Case(logistic(300_000, 20, twist="narrow"), "glum rustystats R:fastglm"),
    "missing": Case(logistic(300_000, 10, FEW, twist="missing"), FAST),
    "two_factors": Case(poisson(500_000, 5, (2000, 3000)), "glum R:fixest"),
    "two_factors_absorbed": Case(poisson(500_000, 5, (2000, 3000), twist="absorbed"), "R:fixest"),
}

FRAMES = "linkfit linkfit_polars linkfit_csv linkfit_parquet linkfit_dask linkfit_dask_parquet"
EVERY_DOOR = f"{FRAMES} linkfit_sklearn_c linkfit_sklearn_fortran"
DOORS = {
    "doors_small": Case(logistic(300, 5), "sklearn", ours=EVERY_DOOR),
    "doors_large": Case(logistic(500_000, 20), "sklearn", ours=EVERY_DOOR),
    "doors_factors": Case(poisson(500_000, 5, FEW), "glum", ours=f"{FRAMES} linkfit_sklearn_frame"),
    "tweedie": Case(Spec("glm", "tweedie", 300_000, 5, FEW), "glum rustystats"),
    "tweedie_power": Case(Spec("glm", "tweedie", 100_000, 10, twist="power")),
    "hurdle": Case(Spec("hurdle", "zip", 100_000, 10), "R:pscl"),
    "zeroinfl_negbin": Case(Spec("zeroinfl", "zinb", 50_000, 10), "statsmodels R:pscl"),
    "bayes": Case(Spec("bayes", "binomial", 10_000, 20)),
    "gls": Case(Spec("gls", "gaussian", 3_000, 10), "statsmodels"),
}

_FIT = Case(logistic(100_000, 20, twist="clusters"))
_ALONE = "hc3 clustered influence effects interval predict check summary report save_load"
METHODS = {
    "fit": _FIT,
    **{name: replace(_FIT, method=name, base="fit") for name in _ALONE.split()},
    "auc": replace(_FIT, method="auc", base="fit", peers="sklearn_auc"),
    "drop1": replace(_FIT, method="drop1", base="fit", peers="R:glm", patience=2),
    "profile": replace(_FIT, method="profile", base="fit", peers="R:glm", patience=8),
}

_MODELS = {
    "lm": Spec("lm", "gaussian", 100_000, 20),
    "logistic": logistic(100_000, 20),
    "poisson": poisson(100_000, 5, FEW),
    "gamma": Spec("glm", "gamma", 100_000, 5, FEW),
    "tweedie": Spec("glm", "tweedie", 20_000, 10, twist="power"),
    "negbin": Spec("negbin", "negbin", 50_000, 10),
    "firth": Spec("firth", "binomial", 50_000, 10),
    "multinomial": Spec("multinomial", "multinomial", 50_000, 10),
    "ordinal": Spec("ordinal", "ordinal", 50_000, 10),
    "zeroinfl": Spec("zeroinfl", "zip", 50_000, 10),
    "hurdle": Spec("hurdle", "zip", 50_000, 10),
    "lasso": Spec("path", "binomial", 20_000, 50),
    "bayes": Spec("bayes", "binomial", 2_000, 10),
}
SCALING = {}
for _name, _spec in _MODELS.items():
    SCALING[f"{_name}_n"] = Case(_spec)
    SCALING[f"{_name}_10n"] = Case(replace(_spec, multiple=10), base=f"{_name}_n")

GROUPS = {"race": RACE, "untuned": UNTUNED, "doors": DOORS, "methods": METHODS, "scaling": SCALING}
CASES = {name: case for group in GROUPS.values() for name, case in group.items()}
