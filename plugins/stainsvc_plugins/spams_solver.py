"""Vahadane's factorization by SPAMS, the solver that the paper used. It is GPL, and so an extra."""

import numpy as np

from stainsvc.base.arrays import Floats
from stainsvc.base.errors import PluginError, describe
from stainsvc.color.stains import hematoxylin_first, unit

_ITERATIONS = 2500  # left to itself it stops after a second, and so at another place each time


def spams_stains(density: Floats, sparsity: float, start: Floats) -> Floats:
    """The (2, 3) stain matrix of (N, 3) densities, found from the matrix `start`."""
    try:
        import spams
    except ImportError as error:
        raise PluginError(f'SPAMS did not load ({describe(error)}). Run: pip install "stainsvc[spams]"') from error
    found = spams.trainDL(
        np.asfortranarray(density.T, np.float64),
        D=np.asfortranarray(start.T, np.float64),
        lambda1=sparsity,
        mode=2,
        modeD=0,
        posAlpha=True,
        posD=True,
        iter=_ITERATIONS,
        numThreads=1,
        verbose=False,
    )
    return hematoxylin_first(unit(found.T))
