"""The fastest operator for a scan of coordinate updates. Each is imported on first use, to start quickly."""

from typing import cast

from gridmix.discretization.conditional import GibbsKernel
from gridmix.operators.grid_operator import GridOperator
from gridmix.operators.schedule import Schedule
lazy from gridmix.discretization.coordinate import CoordinateMetropolisKernel
lazy from gridmix.operators.bivariate_gibbs import BivariateGibbsOperator
lazy from gridmix.operators.kernel_chain import KernelChain
lazy from gridmix.operators.multivariate_gibbs import MultivariateGibbsOperator
lazy from gridmix.operators.single_site import SingleSiteOperator


def build_scan_operator(schedule: Schedule) -> GridOperator:
    """Return the operator of `schedule`, whose kernels are Gibbs or coordinate Metropolis updates."""
    kernels = cast("tuple[GibbsKernel | CoordinateMetropolisKernel, ...]", schedule.kernels)
    target = kernels[0].target
    if [kernel.axes for kernel in kernels] != [(axis,) for axis in range(len(target.grid.axes))]:
        return KernelChain(schedule)
    if all(isinstance(kernel, GibbsKernel) for kernel in kernels):
        if len(kernels) == 2:
            return BivariateGibbsOperator(schedule)
        if max(target.grid.shape) > 2 or target.density.has_holes:
            return MultivariateGibbsOperator(schedule)
    proposals = [kernel.offset_proposal for kernel in kernels]
    return SingleSiteOperator(schedule, proposals) if any(proposals) else KernelChain(schedule)
