"""Frames from files, folders, videos and live streams."""
