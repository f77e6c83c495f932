"""Resumable work on an executor."""
