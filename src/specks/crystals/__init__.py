"""Crystal screening: from micrographs to the conditions that work."""
