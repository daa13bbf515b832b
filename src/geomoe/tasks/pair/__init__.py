"""The pair level, on which link prediction is trained, scored and queried."""
