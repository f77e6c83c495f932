"""Outlines, sizes and units."""
