"""The page server that live applications share."""
