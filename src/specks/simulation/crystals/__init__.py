"""Micrographs of crystals in droplets."""
