"""A module for each file format. `geomoe.io.reading` and `graphs` choose one by extension."""
