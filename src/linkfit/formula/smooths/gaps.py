"""Empty stretches of a variable, which a spline leaves out.

Beside a value that is far from the rest, a basis is lost in rounding, and soonest that of a
tensor product. So such a gap counts as a shorter one, and the spline is level across
what is cut. The `cuts` run outwards from the body of the values. Each is two numbers: its inner
end and its outer one.
"""

import numpy as np

from linkfit.arrays import Floats, Mask

_TAIL = 0.05  # The body of the values lacks this share of them at each end.
_LEAST_POINTS = 5


def far_cuts(points: Floats, far: float) -> Floats:
    """Cut to the width of the sorted points' body any gap that is over `far` times as wide."""
    if len(points) < _LEAST_POINTS:
        return np.zeros(0)
    tail, gaps = int(np.ceil(_TAIL * (len(points) - 1))), np.diff(points)
    width = points[-1 - tail] - points[tail]
    wide = np.flatnonzero(gaps > far * width)
    upwards = [(points[j] + width, points[j + 1]) for j in wide[wide >= tail]]
    downwards = [(points[j + 1] - width, points[j]) for j in wide[wide < tail][::-1]]
    return np.ravel([*upwards, *downwards])


def closed(x: Floats, cuts: Floats) -> Floats:
    """Return where values lie once the cuts are made."""
    for inner, outer in cuts.reshape(-1, 2)[::-1]:
        nearer, farther = (np.minimum, np.maximum)[:: 1 if inner < outer else -1]
        x = nearer(x, inner) + farther(x - outer, 0)
    return x


def opened(x: Floats, cuts: Floats) -> Floats:
    """Undo `closed`. The point at which a cut was made goes to its outer end."""
    for inner, outer in cuts.reshape(-1, 2):
        x = np.where((x - inner) * (outer - inner) >= 0, outer + (x - inner), x)
    return x


def is_cut(x: Floats, cuts: Floats) -> Mask:
    return np.asarray(np.searchsorted(np.sort(cuts), x) % 2 == 1)
