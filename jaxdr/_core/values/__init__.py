"""Records, their status, and arithmetic on plain arrays."""
