"""Labelled images: reading, checking, splitting and writing them."""
