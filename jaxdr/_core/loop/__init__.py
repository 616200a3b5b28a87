"""The driver of an iterative method, and derivatives at its fixed point."""

from jaxdr._core.loop.descent import Descent, Optimizer, penalty_at
from jaxdr._core.loop.driver import (
    Callback,
    Controls,
    Steps,
    compiling_ahead,
    run,
    run_chunks,
    steps_until,
    unless_converged,
)
from jaxdr._core.loop.fits import conclude, fitting, inputs, piece
from jaxdr._core.loop.fixed_point import at_fixed_point
from jaxdr._core.loop.states import Problem, State, final_status, first_state, next_state

__all__ = [
    "Problem",
    "State",
    "first_state",
    "next_state",
    "final_status",
    "fitting",
    "inputs",
    "piece",
    "conclude",
    "Callback",
    "Controls",
    "compiling_ahead",
    "Steps",
    "run",
    "run_chunks",
    "steps_until",
    "unless_converged",
    "Optimizer",
    "Descent",
    "penalty_at",
    "at_fixed_point",
]
