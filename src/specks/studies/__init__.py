"""Studies of models: what they cost, and how they compare."""
