"""The readers of linked tables, with one module for each kind of source."""
