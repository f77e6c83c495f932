"""A station's store: entries in SQLite, and frames beside them."""
