"""Edge and node files in, result tables out; columns into features."""
