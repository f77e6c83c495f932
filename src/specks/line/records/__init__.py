"""What live applications keep: entries in SQLite, and frames beside them."""
