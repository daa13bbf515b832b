"""Prediction on a graph that stays in memory and changes, which `attach` starts.

`tables` holds the user's rows, which `reading` parses and `editing` changes. `state` then finds the
nodes that a change affects, and runs the model for those alone. Their neighbours send the messages
that `activations` stored earlier. `model` has the public classes and their locks.
"""

from geomoe.live.model import LiveLinkModel, LiveNodeModel

__all__ = ["LiveLinkModel", "LiveNodeModel"]
