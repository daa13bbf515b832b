"""Recipes: TOML files of settings, some of which apply only to some data, task or model."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from geomoe.errors import InputError
from geomoe.training.settings import Settings

RECIPES = ("auto", "paper")


def resolve_settings(
    recipe: str | os.PathLike[str],
    overrides: Mapping[str, Any],
    task: str = "node",
    dataset: str | None = None,
    bag_of_words: bool = False,
) -> Settings:
    """Later sources win: the defaults, a shipped recipe, a user's file, then ``overrides``."""
    own = {"extends": recipe} if recipe in RECIPES else _read_own(Path(recipe))
    base = own.pop("extends", "auto")
    if base not in RECIPES:
        raise InputError(f"{recipe}: extends must be {' or '.join(RECIPES)}, not {base!r}.")
    chosen = {**own, **overrides}
    facts = {
        "model": chosen.get("model", "geomoe"),
        "task": task,
        "dataset": dataset,
        "bag_of_words": bag_of_words,
    }
    name = base if facts["model"] == "geomoe" else "baselines"
    shipped = tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text("utf-8"))
    for case in shipped.pop("case", []):
        if all(facts[fact] in allowed for fact, allowed in case.pop("when").items()):
            shipped |= case
    return Settings.checked(shipped | chosen)


def _read_own(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"The recipe {str(path)!r} is not {' or '.join(RECIPES)}, nor a file.")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not a TOML file in UTF-8: {error}.") from None
