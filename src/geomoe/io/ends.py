"""Old names."""

from geomoe.io.endpoints import endpoints_by_name

named_ends = endpoints_by_name
