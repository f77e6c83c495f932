"""Watching a jet over time and on the line: status, drift, records and the page."""
