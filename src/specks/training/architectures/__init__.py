"""The detectors. Each module here offers its own by name, in a dictionary called `MODELS`."""
