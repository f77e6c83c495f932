"""From a frame to boxes: prepare, run, decode, merge."""
