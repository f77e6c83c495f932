"""Sugar bags with foreign objects on them."""
