"""Reading one frame of a jet: its axis, its drops and their sizes."""
