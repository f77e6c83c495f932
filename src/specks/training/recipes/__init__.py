"""The ways to train. Each module here offers its own by name, in a dictionary called `RECIPES`."""
