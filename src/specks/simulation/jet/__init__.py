"""Strobe frames of an inkjet."""
