"""The spaces that a graph can be embedded in, and the candidates that a name stands for."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal, get_args

from geomoe._util.errors import InputError

Kind = Literal["euclidean", "hyperbolic", "spherical", "manhattan", "maximum"]

KINDS: tuple[Kind, ...] = get_args(Kind)
NAMES = (*KINDS[:3], "product", "mixture", *KINDS[3:])
MAX_DIMENSIONS = 256

_CURVATURE_SIGNS = {"hyperbolic": -1, "spherical": 1}
_HEIGHT_SUFFIX = "+height"
# A product or mixture divides its coordinates among these kinds, in one of these ratios.
_PRODUCT_KINDS: tuple[Kind, ...] = ("hyperbolic", "euclidean", "spherical")
_PRODUCT_RATIOS = ((1, 1, 1), (1, 0, 1), (2, 0, 1), (1, 0, 2), (1, 1, 0), (0, 1, 1))


@dataclass(frozen=True)
class Space:
    """A product of one to three spaces, called its parts, with an optional gate and height.

    A node's row holds its coordinates in each part, then its gate, and then its height.

    Attributes:
        parts: The kind and number of coordinates of each part. Their squared distances add up.
        gated: Whether each node has a gate, one number that weights the parts at that node. A
            gated space is called a mixture.
        raised: Whether each node has a height, a non-negative number that is added to all of
            that node's distances.
    """

    parts: tuple[tuple[Kind, int], ...]
    gated: bool = False
    raised: bool = False

    @property
    def name(self) -> str:
        """The name by which a user asks for this space, such as `product+height`."""
        ungated = "product" if len(self.parts) > 1 else self.parts[0][0]
        return ("mixture" if self.gated else ungated) + _HEIGHT_SUFFIX * self.raised

    @property
    def num_coordinates(self) -> int:
        return sum(width for _, width in self.parts)

    @property
    def dimensions(self) -> int:
        """The count of numbers in a node's row, including any gate and height."""
        return self.num_coordinates + self.gated + self.raised

    @property
    def slices(self) -> list[slice]:
        """The columns that hold each part's coordinates."""
        bounds = accumulate((width for _, width in self.parts), initial=0)
        return [slice(*ends) for ends in pairwise(bounds)]

    @property
    def signs(self) -> list[int]:
        """The sign of each part's curvature, which is 0 for a flat part."""
        return [_CURVATURE_SIGNS.get(kind, 0) for kind, _ in self.parts]

    @property
    def column_names(self) -> list[str]:
        names = [f"{kind}_{index + 1}" for kind, width in self.parts for index in range(width)]
        return names + ["gate"] * self.gated + ["height"] * self.raised

    @property
    def is_metric(self) -> bool:
        """Whether the triangle inequality holds. A gate weights each pair's parts differently."""
        return not self.gated

    def __str__(self) -> str:
        counts = [f"{width} {kind}" for kind, width in self.parts]
        return " + ".join(counts + ["gate"] * self.gated + ["height"] * self.raised)


def candidate_spaces(name: str, dimensions: int) -> list[Space]:
    """Return the spaces to choose among for a user's `space=` argument.

    A product or mixture gives one space for each way to divide its coordinates, and `auto` gives
    the candidates of every name, with and without a height.
    """
    if name == "auto":
        return [
            space
            for has_height in (False, True)
            for base in NAMES
            for space in _variants(base, dimensions, has_height)
        ]
    base = name.removesuffix(_HEIGHT_SUFFIX)
    if base not in NAMES:
        raise InputError(
            f"`space=` must be auto, or one of {', '.join(NAMES)}, which may end in "
            f"{_HEIGHT_SUFFIX}; not {name!r}."
        )
    if not (spaces := list(_variants(base, dimensions, has_height=base != name))):
        raise InputError(f"The space {name} needs more `dimensions=` than {dimensions}.")
    return spaces


def _variants(name: str, dimensions: int, has_height: bool) -> Iterator[Space]:
    """Yield the distinct spaces of one name that have exactly `dimensions` numbers per node."""
    gated = name == "mixture"
    num_coordinates = dimensions - has_height - gated
    if num_coordinates < 1:
        return
    if name in KINDS:
        yield Space(((name, num_coordinates),), raised=has_height)
    elif gated and num_coordinates == 1:
        # With a single part, the gate acts as a scale that varies from node to node.
        yield from (Space(((kind, 1),), gated, has_height) for kind in _PRODUCT_KINDS[1:])
    else:
        for widths in dict.fromkeys(_divide(num_coordinates, ratio) for ratio in _PRODUCT_RATIOS):
            parts = tuple(part for part in zip(_PRODUCT_KINDS, widths, strict=True) if part[1])
            if len(parts) > 1:
                yield Space(parts, gated, has_height)


def _divide(total: int, ratio: tuple[int, ...]) -> tuple[int, ...]:
    """Return whole numbers in about this ratio that add up to `total`. Earlier ones round up."""
    bounds = (-(-total * share // sum(ratio)) for share in accumulate(ratio, initial=0))
    return tuple(end - start for start, end in pairwise(bounds))
