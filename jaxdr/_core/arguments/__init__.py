"""From what users have to checked arrays and settings."""
