"""The scheme for each form of transition. A scheme is imported when it is first used, to start quickly."""

from gridmix.operators.kernel import Kernel
from gridmix.samplers import transitions
from gridmix.samplers.specification import Sampler
from gridmix.targets.target import Target
lazy from gridmix.discretization.conditional import GibbsKernel
lazy from gridmix.discretization.coordinate import CoordinateMetropolisKernel
lazy from gridmix.discretization.density_ordered import IndependenceKernel, SliceKernel
lazy from gridmix.discretization.metropolis_hastings import NormalProposalKernel, ProposalDensityKernel
lazy from gridmix.discretization.quadrature import QuadratureKernel
lazy from gridmix.discretization.random_walk import RandomWalkKernel
lazy from gridmix.discretization.unadjusted import UnadjustedKernel


def discretize(target: Target, sampler: Sampler) -> Kernel:
    """Return the kernel of `sampler` on the cells of `target`. Its tables are computed on first use."""
    match transition := sampler.transition:
        case transitions.ConditionalDraw():
            return GibbsKernel(target, sampler, transition)
        case transitions.CoordinateProposal():
            return CoordinateMetropolisKernel(target, sampler, transition)
        case transitions.NormalProposal(is_symmetric=True):
            return RandomWalkKernel(target, sampler, transition)
        case transitions.NormalProposal():
            return NormalProposalKernel(target, sampler, transition)
        case transitions.ConditionalProposal():
            return ProposalDensityKernel(target, sampler, transition)
        case transitions.IndependentProposal():
            return IndependenceKernel(target, sampler, transition)
        case transitions.SliceDraw():
            return SliceKernel(target, sampler, transition)
        case transitions.MappedProposal():
            return QuadratureKernel(target, sampler, transition)
        case transitions.UnadjustedStep():
            return UnadjustedKernel(target, sampler, transition)
