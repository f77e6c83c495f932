"""From labelled frames to batches."""
