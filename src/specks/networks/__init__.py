"""The detectors, as plain PyTorch modules."""
