"""Scoring findings against labels."""
