"""Sandwich covariances."""

from linkfit.inference.fitted import Fitted


def with_sampling_errors(fitted: Fitted) -> Fitted:
    raise NotImplementedError
