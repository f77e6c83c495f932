"""Synthetic scenes with exact labels."""
