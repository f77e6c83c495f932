"""Loss functions, and the assignment of boxes to output cells."""
