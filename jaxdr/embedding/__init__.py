"""Methods that place rows in a few dimensions."""
