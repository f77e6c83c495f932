"""Findings written to disk: tables, drawn frames and labels."""
