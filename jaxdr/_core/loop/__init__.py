"""The driver of an iterative method, and derivatives at its fixed point."""

from jaxdr._core.loop.descent import Descent, Optimizer, penalty_at
from jaxdr._core.loop.driver import Callback, Chunks, if_due, run, steps_until, unless_converged
from jaxdr._core.loop.fits import conclude, fit, inputs, piece
from jaxdr._core.loop.fixed_point import at_fixed_point
from jaxdr._core.loop.states import Problem, State, final_status, first_state, next_state
from jaxdr._core.runtime.progress import show_progress, stage
