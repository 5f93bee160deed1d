"""The parts of a Gauss–Newton step: residuals, their Jacobian, and the damped linear problem."""
