"""Which curvature is meant. A result keeps it, so that an update measures the same thing."""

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

MAX_LENGTH_RATIO = 1e9


@dataclass(frozen=True)
class Definition:
    """The arguments of :func:`ollivier_ricci`, or a Forman method, which needs only ``weighted``.

    Attributes:
        weighted: Whether the graph's weights count. A model's graph has some that must not.
    """

    method: AnyMethod = "exact"
    idleness: Idleness = 0.5
    weighted: bool = False
    base: float = 1
    power: float = 2

    def __post_init__(self) -> None:
        check_choice("method", self.method, get_args(AnyMethod))
        if self.idleness != "lin-lu-yau" and not is_between(self.idleness, 0, 1):
            raise InputError(
                f"idleness must be from 0 to 1, or 'lin-lu-yau', not {self.idleness!r}."
            )
        for name, value, least in [("base", self.base, 1), ("power", self.power, 0)]:
            if not is_between(value, least, math.inf):
                raise InputError(f"`{name}=` must be a number of at least {least}, not {value!r}.")

    def check(self, graph: Graph) -> None:
        """Refuses a graph that this cannot measure."""
        lengths, method = graph.lengths, self.method
        if lengths is not None and method != "exact":
            raise InputError(f"Edge lengths need the exact method; {method} counts hops.")
        if graph.directed and method != "exact":
            raise InputError(f"`directed=True` needs the exact method, not {method}.")
        if self.weighted and method not in ("exact", "forman", "augmented-forman"):
            raise InputError(f"`weight=` needs exact, forman or augmented-forman, not {method}.")
        if (
            lengths is not None
            and len(lengths)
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
        if self.is_forman:
            return self.method.replace("-", " ").capitalize().replace("forman", "Forman")
        name = "Lin-Lu-Yau" if self.idleness == "lin-lu-yau" else "Ollivier-Ricci"
        return name if self.method == "exact" else f"Approximate ({self.method}) {name}"


def is_between(value: object, least: float, most: float) -> bool:
    """Whether it is a finite number in that range."""
    return isinstance(value, Real) and math.isfinite(value) and least <= float(value) <= most


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def check_threads(threads: object) -> None:
    if threads is not None:
        check_count("threads", threads, 1)


def check_count(name: str, value: object, least: int) -> None:
    if not (hasattr(value, "__index__") and is_between(value, least, math.inf)):
        raise InputError(f"`{name}=` must be a whole number of at least {least}, not {value!r}.")
