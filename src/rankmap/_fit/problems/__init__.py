"""One small class for each kind of problem. Each only decides which sums reach the solver."""

from rankmap._fit.problems.autoencoder import AutoencoderProblem
from rankmap._fit.problems.base import Problem
from rankmap._fit.problems.inverse import InverseProblem
from rankmap._fit.problems.operator import OperatorProblem
from rankmap._fit.problems.regression import RegressionProblem
from rankmap._fit.problems.signal import DenoiserProblem, ForwardProblem

PROBLEMS: dict[str, type[Problem]] = {
    problem.kind: problem
    for problem in (
        AutoencoderProblem,
        DenoiserProblem,
        ForwardProblem,
        InverseProblem,
        RegressionProblem,
        OperatorProblem,
    )
}
