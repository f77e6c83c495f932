"""Counts and sizes for any image, which is what `specks measure` gives."""
