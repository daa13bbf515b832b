"""Old name."""

from geomoe.io.reading import read_matrix as read_matrix
