"""Labelling frames in the browser, with a model that learns meanwhile."""
