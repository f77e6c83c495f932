"""Writes the model files that `specks models` times. Run it after changing a network."""

from specks.studies.listing import SHIPPED, Listing

SHIPPED.write_bytes(Listing().exported().getvalue())
