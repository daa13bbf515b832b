"""The models that the paper compares against. ``docs/layers.md`` lists each departure."""
