"""What to tell someone who writes a name from R, Stata, statsmodels or scikit-learn.

Each key lists the names that share an answer. Case, dots and underscores do not count in them.
"""

_NOT_OFFERED = "It is not offered."
_RANDOM_TERMS = "Random effects are terms of the formula, as in 'y ~ x + (1 | g)' or '(x | g)'."
_ABSORBING = "Factors to absorb go after a bar in the formula, as in 'y ~ x | firm + year'."

# For each choice of ours, the foreign names of the same thing.
SYNONYMS = {
    "gaussian": "normal ols linear",
    "binomial": "logistic logit bernoulli binary",
    "negbin": "nb nb2 nbinom2 nbinomial nbreg negative.binomial negbinomial",
    "inverse_gaussian": "igaussian invgauss",
    "logit": "logistic",
    "cauchit": "cauchy",
    "inverse": "reciprocal inverse_power",
    "inverse_squared": "1/mu^2",
    "lm": "ols regress",
    "zero": "na population",
    "fitted": "conditional blup",
    "average": "marginal",
    "multinomial": "mlogit mnlogit multinom",
    "ordinal": "ologit polr clm",
    "zeroinfl": "zip",
    "beta": "betareg",
    "ml": "mle irls glm.fit",
    "firth": "logistf firthlogit",
    "link": "linear lp xb",
    "response": "mean mu probs",
    "confidence": "mean",
    "prediction": "obs",
    "studentized": "rstudent",
    "hosmer_lemeshow": "hl hoslem",
    "difference": "dydx slope",
    "ratio": "rr risk_ratio",
    "balanced": "asbalanced emmeans",
    "data": "asobserved",
    "1se": "lambda.1se",
    "min": "lambda.min",
}

# For a choice of ours, the foreign names that would be mistaken for it, and what to do instead.
LOOKALIKES = {
    "firth": {"reml freml gcv.cp gcv": "Leave method= out: smooths are always chosen by REML."},
    "HC3": {
        "hac neweywest newey hac-panel hac-groupsum driscoll-kraay": (
            "Errors that are robust to autocorrelation are not offered. If the rows form "
            "independent series, pass cluster=."
        ),
        "hc4 hc4m hc5 bootstrap": _NOT_OFFERED,
        "robust stata": "Stata's robust errors for a linear model are 'HC1'.",
        "hc white sandwich": "White's errors, with no correction, are 'HC0'.",
        "cluster cr0 cr1 cr2 cr3 crv1 crv3": "For clustered errors, pass cluster=.",
    },
    "ratio": {
        "odds_ratio or odds lnor": (
            "Marginal odds ratios are not offered, and 'ratio' is one of risks. For a logistic "
            "model's conditional odds ratios, use table(exp=True) or contrasts(kind='odds_ratio')."
        ),
        "elasticity eyex eydx dyex": "Elasticities are not offered.",
    },
    "cloglog": {"loglog logc": _NOT_OFFERED},
    "gaussian": {
        "lognormal": "Model log(y) with 'gaussian'.",
        "multinomial": "Use linkfit.multinomial.",
        "beta": "Use linkfit.beta.",
        "betabinomial quasi cox weibull": _NOT_OFFERED,
    },
    "negbin": {"nb1 nbinom1 negbin1": "It is not offered: 'negbin' has a quadratic variance."},
    "studentized": {
        "standardized rstandard": "Those are the column 'standardized' of influence().",
        "partial anscombe": _NOT_OFFERED,
    },
}

FUNCTIONS = {
    "rcs cr mkspline": (
        "For a restricted cubic spline use ns(x, df), where df is one less than the knots."
    ),
    "t2": "Use te().",
    "lo pspline": "For a penalised smooth, use s().",
    "cc": "For a cyclic smooth, use s(x, bs='cc').",
    "lsp": "For a linear spline use bs(x, knots=, degree=1).",
    "pol": "For plain powers use poly(x, degree, raw=TRUE).",
    "polym": "Multiply the bases of single columns, as in poly(a, 2) * poly(b, 2).",
    "ln": "The natural logarithm is log().",
    "logit": "The logit is qlogis().",
    "expit invlogit": "The inverse logit is plogis().",
    "standardize zscore": "Use scale().",
    "std": "The standard deviation, with n - 1 as its divisor, is sd().",
    "if_else cond": "Use ifelse().",
    "sunab": "It is not offered. For one event time, use i(year, treated, ref=-1).",
    "fe absorb": _ABSORBING,
    "catg as.character": "For a factor use C(). For arithmetic use I().",
    "interaction": "Join the factors with ':'.",
    "re random": "A random effect is written (1 | g), or with a slope (x | g).",
    "diag pddiag": "For independent random effects write (x || g).",
    "us pdsymm": "For correlated random effects write (x | g).",
    "ar1 cs toep": "Random effects with that structure are not offered. Use (x | g) or (x || g).",
    "q": "Put the name in backquotes, as in `body (kg)`.",
    "as.integer int": "To drop the fraction of a number use trunc().",
    "is.na isnan missing": "Tests for missing values are not offered. Make it a column first.",
    "lag l d diff cumsum rank": "Functions of other rows are not offered. Make it a column first.",
    "surv strata": "Survival models are not offered.",
    "cluster": "Call robust(cluster=) on the fit instead.",
    "acosh atanh arccosh arctanh atan2 logb signif sinpi cospi tanpi": _NOT_OFFERED,
}

ARGUMENTS = {"fx sp": "For a curve of fixed size, use ns(x, df)."}

CONTRASTS = {
    "contr.sas": "It is not offered. Name the last level with ref=.",
    "diff contr.sdif": "Successive differences are not offered.",
}

KEYWORDS = {
    "family link ridge": "For that, use glm().",
    "method": "For that, use glm(). Random effects in lm(), and all smooths, have REML by default.",
    "cluster cov_type robust strata vce vcov": "Call robust() on the fit instead.",
    "freq_weights fweight fweights": "For counts of rows, use freq=.",
    "var_weights aweight aweights": "For precision weights, use weights=.",
    "pweight pweights": "For survey weights, use sampling_weights=.",
    "sample_weight sample_weights iweight iweights": (
        "Say what the weights mean: weights= for precisions, freq= for counts of rows, or "
        "sampling_weights= for a survey."
    ),
    "na.action missing": "Rows with a missing value are always left out.",
    "n_jobs": "Use threads=.",
    "groups re_formula vc_formula exog_re random": _RANDOM_TERMS,
    "absorb fixef fe entity_effects time_effects": _ABSORBING,
    "nagq": "Use quadrature=, in glm(), ordinal(), zeroinfl(), hurdle() or beta().",
    "reml": "Use lm(reml=). Other models are fitted by maximum likelihood.",
    "quadrature": "It is for the random effects of any model but a linear one.",
}

PREDICTION_KEYWORDS = {
    "re.form": "Use random=: 'zero' is re.form=NA, and 'average' is the mean of a new group.",
    "allow.new.levels": "Pass unseen='average' to treat an unseen level as a new group.",
}

# These are other packages' functions, which users look for in ours.
TOP_LEVEL = {
    "lmer lme mixedlm": f"Use linkfit.lm. {_RANDOM_TERMS}",
    "glmer glmer.nb glmmtmb glmmpql binomialbayesmixedglm poissonbayesmixedglm": (
        f"Use linkfit.glm. {_RANDOM_TERMS}"
    ),
    "clmm": f"Use linkfit.ordinal. {_RANDOM_TERMS}",
    "ranef": "Use fit.random[group].modes.",
    "feols felm reghdfe areg panelols": f"Use linkfit.lm. {_ABSORBING}",
    "feglm fepois fenegbin ppmlhdfe": f"Use linkfit.glm. {_ABSORBING}",
    "iplot": "Use fit.plot('event').",
    "etable": "Use linkfit.table.",
    "fixef": "Use fit.coef or, for the levels of absorbed factors, fit.absorbed.",
    "varcorr": "Use fit.components().",
}
