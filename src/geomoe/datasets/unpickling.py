"""Reads a published pickle without running any code that it names."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def load_restricted(path: Path, allowed: Mapping[tuple[str, str], Any]) -> Any:
    """Load a pickle file, refusing any class or function that ``allowed`` does not list.

    ``allowed`` maps each module and name that the file may refer to onto the object to use.
    """

    class Restricted(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if (module, name) not in allowed:
                raise pickle.UnpicklingError(f"{path.name} refers to {module}.{name}, not to data")
            return allowed[module, name]

    with path.open("rb") as file:
        return Restricted(file, encoding="latin1").load()  # Python 2 wrote arrays as text.
