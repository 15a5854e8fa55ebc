# These are the public names. `__init__.py` reads this file, and imports each on first use.

from linkfit import metrics as metrics
from linkfit.api.comparing import compare as compare
from linkfit.api.comparing import rank as rank
from linkfit.api.comparing import table as table
from linkfit.api.fits import BayesFit as BayesFit
from linkfit.api.fits import Fit as Fit
from linkfit.api.fits import GLMFit as GLMFit
from linkfit.api.fits import LinearFit as LinearFit
from linkfit.api.fits import MultinomialFit as MultinomialFit
from linkfit.api.fits import OrdinalFit as OrdinalFit
from linkfit.api.fits import ZeroFit as ZeroFit
from linkfit.api.fitters.bayesian import bayes as bayes
from linkfit.api.fitters.beta import beta as beta
from linkfit.api.fitters.classes import multinomial as multinomial
from linkfit.api.fitters.classes import ordinal as ordinal
from linkfit.api.fitters.generalized import glm as glm
from linkfit.api.fitters.linear import lm as lm
from linkfit.api.fitters.penalised import path as path
from linkfit.api.fitters.zeros import hurdle as hurdle
from linkfit.api.fitters.zeros import zeroinfl as zeroinfl
from linkfit.api.loading import load as load
from linkfit.api.path_result import PenaltyPath as PenaltyPath
from linkfit.api.reading import read as read
from linkfit.errors import ConvergenceError as ConvergenceError
from linkfit.errors import DataError as DataError
from linkfit.errors import FormulaError as FormulaError
from linkfit.errors import LinkfitError as LinkfitError
from linkfit.errors import LinkfitWarning as LinkfitWarning
from linkfit.errors import SeparationError as SeparationError
from linkfit.families.family import Family as Family
from linkfit.families.family import NegativeBinomial as NegativeBinomial
from linkfit.families.family import Support as Support
from linkfit.families.family import Tweedie as Tweedie
from linkfit.families.links import Link as Link
from linkfit.inference.diagnostics.findings import Findings as Findings
from linkfit.inference.diagnostics.goodness_of_fit import PseudoR2 as PseudoR2
from linkfit.inference.testing.brant import BrantTest as BrantTest
from linkfit.mcmc.priors import Cauchy as Cauchy
from linkfit.mcmc.priors import Normal as Normal
from linkfit.mcmc.priors import StudentT as StudentT
from linkfit.models.fitted import Finding as Finding
from linkfit.present.side_by_side import SideBySide as SideBySide
from linkfit.present.summary import Summary as Summary
from linkfit.uncertainty.results import Test as Test

__version__: str
