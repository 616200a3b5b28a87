"""Methods that group rows."""
