"""The spectral gap and the slowest eigenpairs."""

from gridmix import checks
from gridmix.analyses.long_run.spectrum import spectrum_on_grid
from gridmix.api.arguments import checked_chain
from gridmix.chain import Chain
from gridmix.refinement.analysis import Analysis
from gridmix.refinement.monitored import list_spectrum_quantities
from gridmix.results.spectrum import Spectrum
from gridmix.solver_selection import forcing


def spectrum(chain: Chain, *, modes: int = 4, method: str | None = None) -> Spectrum:
    """Compute the spectral gap, the relaxation time and the slowest eigenpairs.

    Parameters
    ----------
    chain : Chain
        The chain to analyse.
    modes : int, default 4
        The largest number of eigenpairs to return.
    method : str, optional
        Forces a solver: `steps`, `modes`, `squaring`, `arnoldi`, `sketch`, `bisection`, `elimination` or
        `iteration`. By default the cheapest that meets its tolerance is used.

    Returns
    -------
    Spectrum
        Its `gap` is 0 if the chain never mixes.

    Examples
    --------
    >>> result = gm.spectrum(gm.from_matrix([[0.9, 0.1], [0.3, 0.7]]))
    >>> round(result.gap, 6), round(result.relaxation_time, 6)
    (0.4, 2.5)
    """
    chain, mode_count = checked_chain(chain), checks.whole(modes, "the number of modes", least=1)

    def solve(chain: Chain) -> Spectrum:
        return spectrum_on_grid(chain.operator, mode_count)

    with forcing(method):
        return Analysis(solve, list_spectrum_quantities).run(chain)
