"""The stages that follow the detector's training, each of which adds a part to the model."""
