"""How work is run: in blocks of rows, on cores and devices, and within memory."""
