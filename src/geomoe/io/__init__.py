"""Edge and node files in, result tables out."""
