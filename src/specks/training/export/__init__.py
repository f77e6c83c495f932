"""From a trained network to the model file."""
