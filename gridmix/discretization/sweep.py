"""One period of a schedule as a single kernel, which a mixture needs."""

from dataclasses import dataclass, field

lazy from scipy.sparse import csr_array

from gridmix.arrays import Floats
from gridmix.costs import Work
from gridmix.grids.request import GridRequest
from gridmix.linalg.operator import in_turn
from gridmix.operators.kernel import Kernel
from gridmix.operators.schedule import Schedule
from gridmix.targets.target import Target


@dataclass(frozen=True, eq=False)
class SweepKernel(Kernel):
    """The product of the steps in one period of `schedule`."""

    schedule: Schedule = field(repr=False)

    def push(self, law: Floats) -> Floats:
        for t in range(self.schedule.period):
            law = self.schedule.push(law, t)
        return law

    def matrix(self) -> csr_array:
        return in_turn(self.schedule.build_matrices())

    @property
    def work(self) -> Work:
        return sum((kernel.work for kernel in self.schedule.kernels), Work())

    @property
    def acceptance(self) -> float | None:
        return self.schedule.acceptance

    @property
    def evaluations(self) -> float | None:
        return self.schedule.evaluations and self.schedule.evaluations * self.schedule.period

    @property
    def request(self) -> GridRequest:
        return self.schedule.request

    def on(self, target: Target) -> SweepKernel:
        return SweepKernel(target, self.schedule.on(target))
