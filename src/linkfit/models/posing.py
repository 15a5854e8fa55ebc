"""The problem that a family and a link pose on a formula's columns."""

from dataclasses import replace
from typing import Any

from linkfit.families.family import Binomial, Family
from linkfit.families.links import Link, as_link
from linkfit.inference.encoding import Encoding, Predictor
from linkfit.inference.fitted import Response
from linkfit.likelihoods.glm import GLM
from linkfit.models import responses
from linkfit.models.assemble import anchors_of
from linkfit.models.inputs import Inputs
from linkfit.solve.problem import Problem


def pose(
    inputs: Inputs, family: Family, link: str | Link | None, event: Any = None
) -> tuple[Encoding, Response, Problem]:
    link = as_link(family.default_link if link is None else link)
    inputs.check_exposure(link.name)
    y, response, trials, binary = responses.for_family(inputs, family, event)
    encoder = inputs.learn()
    encoding, anchors = inputs.encoding([encoder], [Predictor(0)]), anchors_of([encoder])
    table = inputs.table(encoding, y, [bool(anchors[0].columns)], trials=trials)
    if isinstance(family, Binomial) and trials is None and not binary and "weights" in inputs.names:
        table = replace(table, trials=inputs.weights)
    return (
        encoding,
        response,
        Problem(GLM(family, link, binary=binary), table, anchors, names=encoder.names),
    )
