"""Mixed tables: reading files, typing their columns, `encode` and `explain`."""
