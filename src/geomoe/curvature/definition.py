"""The settings that define a curvature, and the checks of this package's arguments."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal, get_args

from geomoe._util.errors import InputError, examples
from geomoe.graph import Graph

Method = Literal["exact", "sinkhorn", "jost-liu", "jaccard"]
FormanMethod = Literal["forman", "augmented-forman", "balanced-forman"]
AnyMethod = Literal[Method, FormanMethod]
Idleness = float | Literal["lin-lu-yau"]

MAX_LENGTH_RATIO = 1e9  # The longest edge may be this many times as long as the shortest.


@dataclass(frozen=True)
class Definition:
    """Which curvature to measure. A result stores this, so that an update measures the same one.

    Attributes:
        method: An Ollivier-Ricci method, or a Forman method, which uses only `weighted`.
        idleness: The mass that stays on a node, as in `ollivier_ricci`.
        weighted: Whether the graph's weights count. A model's graph may have weights that are
            meant for its messages alone.
        base: A neighbour's mass is proportional to `base ** -(length ** power)`.
        power: The exponent in that formula.
        has_local_distances: Whether, with lengths, curvature is approximated by `local_distances`.
    """

    method: AnyMethod = "exact"
    idleness: Idleness = 0.5
    weighted: bool = False
    base: float = 1
    power: float = 2
    has_local_distances: bool = False

    def __post_init__(self) -> None:
        check_choice("method", self.method, get_args(AnyMethod))
        if self.idleness != "lin-lu-yau" and not is_between(self.idleness, 0, 1):
            raise InputError(
                f"idleness must be from 0 to 1, or 'lin-lu-yau', not {self.idleness!r}."
            )
        check_number("base", self.base, 1)
        check_number("power", self.power, 0)

    def check(self, graph: Graph) -> None:
        """Raise `InputError` if the method cannot use the graph's lengths, weights or direction."""
        lengths, method = graph.lengths, self.method
        if lengths is not None and method != "exact":
            raise InputError(f"Edge lengths need the exact method; {method} counts hops.")
        if graph.directed and method != "exact":
            raise InputError(f"`directed=True` needs the exact method, not {method}.")
        if self.weighted and method not in ("exact", "forman", "augmented-forman"):
            raise InputError(f"`weight=` needs exact, forman or augmented-forman, not {method}.")
        if (
            lengths is not None
            and graph.num_edges
            and lengths.max() / MAX_LENGTH_RATIO > lengths.min()
        ):
            longest = examples(graph.ids[graph.edges[lengths.argmax()]])
            raise InputError(
                f"The edge between {longest} is over {MAX_LENGTH_RATIO:.0e} times as long as the "
                "shortest, so rounding would swamp the result."
            )

    @property
    def is_forman(self) -> bool:
        return self.method in get_args(FormanMethod)

    @property
    def title(self) -> str:
        """The curvature's name for a heading, such as "Ollivier-Ricci" or "Balanced Forman"."""
        if self.is_forman:
            return self.method.replace("-", " ").title()
        name = "Lin-Lu-Yau" if self.idleness == "lin-lu-yau" else "Ollivier-Ricci"
        return name if self.method == "exact" else f"Approximate ({self.method}) {name}"


def is_between(value: object, low: float, high: float) -> bool:
    """Return whether `value` is a finite number from `low` to `high`, inclusive."""
    return isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    """Raise `InputError` unless the argument called `name` is one of `choices`."""
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def check_number(name: str, value: object, minimum: int) -> None:
    """Raise `InputError` unless the argument is a finite number of at least `minimum`."""
    if not is_between(value, minimum, math.inf):
        raise InputError(f"`{name}=` must be a number of at least {minimum}, not {value!r}.")


def check_count(name: str, value: object, minimum: int) -> None:
    """Raise `InputError` unless the argument is an integer of at least `minimum`."""
    if not (hasattr(value, "__index__") and is_between(value, minimum, math.inf)):
        raise InputError(f"`{name}=` must be a whole number of at least {minimum}, not {value!r}.")


def check_optional_count(name: str, value: object) -> None:
    """Raise `InputError` unless the argument is `None` or a positive integer."""
    if value is not None:
        check_count(name, value, 1)
