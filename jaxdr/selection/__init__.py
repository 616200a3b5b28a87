"""Methods that choose columns."""
