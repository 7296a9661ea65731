"""The three estimators of the constant coefficients."""

from dataclasses import dataclass

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.linalg import Inverse
from svcmstats.exceptions import IdentificationError
from svcmstats.kernel.local import LocalFit
from svcmstats.kernel.mesh import NodeMoments
from svcmstats.kernel.windows import Windows


@dataclass(frozen=True)
class Constants:
    """The constants b, and the influence of each row on them.

    Row i's influence is ``leading_i @ local(u_i) + z_i @ direct``.

    Attributes
    ----------
    local : ndarray of shape (nodes, leading columns, q)
    direct : ndarray of shape (q, q)
    """

    value: Floats
    local: Floats
    direct: Floats


def profile_products(moments: NodeMoments, smooth: Floats) -> tuple[Floats, Floats]:
    """Return the cross products of (I - S)(Z, y): with itself, and by node with x.

    `smooth` holds the local coefficients of (Z, y), with shape (nodes, p, q + 1).
    """
    p, width = smooth.shape[1:]
    mixed = moments.products[:, :p, p:]
    left = mixed - moments.products[:, :p, :p] @ smooth
    flat = smooth.reshape(-1, width)
    explained = flat.T @ left.reshape(-1, width) + mixed.reshape(-1, width).T @ flat
    return moments.total[p:, p:] - explained, left


def profile(moments: NodeMoments, windows: Windows, fit: LocalFit) -> Constants:
    """Regress (I - S) y on (I - S) Z, as in Fan and Huang (2005)."""
    p = fit.solution.shape[1] // 2
    smooth = fit.solution[:, :p]
    products, left = profile_products(moments, smooth)
    bread = _bread(products, moments.total[p:, p:])
    returned = _spread(windows, fit.inverse[:, :, :p] @ left[:, :, :-1])
    local = -(smooth[:, :, :-1] + returned) @ bread
    return Constants(bread @ products[:-1, -1], local, bread)


def semilocal(moments: NodeMoments, windows: Windows, fit: LocalFit) -> Constants:
    """Minimise all local objectives with one b, as in Xia, Zhang and Tong (2004)."""
    p = fit.solution.shape[1] // 2
    mass = target_mass(moments, windows)
    coverage = windows.spread(mass[None])
    weighted = mass[:, None, None] * fit.solution
    total = np.tensordot(coverage, moments.products[:, p:, p:], 1)
    products = total - np.tensordot(fit.cross, weighted, ([0, 1], [0, 1]))
    bread = _bread(products, total)
    through_x = -_spread(windows, weighted[:, :, :-1]) @ bread
    local = np.concatenate([through_x, coverage[:, None, None] * bread], axis=1)
    return Constants(bread @ products[:-1, -1], local, np.zeros_like(bread))


def average(moments: NodeMoments, windows: Windows, fit: LocalFit) -> Constants:
    """Average the fit in which all vary, as in Zhang, Lee and Song (2002)."""
    p, k = fit.solution.shape[1] // 2, len(moments.total) - 1
    mass = target_mass(moments, windows)
    mass /= mass.sum()
    full = LocalFit.solve(windows.sums(moments.products[:, :k], 2))
    if full.unknown[mass != 0, p:k].any():
        raise IdentificationError(
            "estimator='average' first lets every coefficient vary, and some windows "
            "cannot identify a constant term. Use estimator='profile' or a wider bw."
        )
    local = _spread(windows, mass[:, None, None] * full.inverse[:, :, p:k])
    return Constants(mass @ full.solution[:, p:k, 0], local, np.zeros((k - p, k - p)))


ESTIMATORS = {"profile": profile, "average": average, "semilocal": semilocal}


def target_mass(moments: NodeMoments, windows: Windows) -> Floats:
    """Weigh the nodes for a sum over the sample, leaving out the isolated ones."""
    return np.where(windows.widths > windows.width, 0.0, moments.mass)


def _spread(windows: Windows, values: Floats) -> Floats:
    """Carry values on each target's levels and slopes back to the sources."""
    return windows.spread(np.stack(np.split(values, 2, axis=1)))


def _bread(products: Floats, before: Floats) -> Floats:
    """Invert the part of Z's cross products that smoothing has left."""
    inverse = Inverse.of(products[:-1, :-1], 1e-12, np.diag(before)[:-1] ** -0.5)
    if not inverse.kept.all():
        raise IdentificationError(
            "At this bandwidth the curves absorb a constant term that is a function "
            "of the index. Drop that term, or use a wider bw."
        )
    return inverse.matrix
