"""``geomoe train``."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from geomoe.cli.arguments import DataArgument, DeviceOption, IdOption, NodesOption, open_data
from geomoe.console import log
from geomoe.errors import InputError
from geomoe.scores import score_rows


def train(
    data: DataArgument,
    nodes: NodesOption = None,
    label: Annotated[str | None, typer.Option(metavar="COL", help="The column to predict.")] = None,
    id: IdOption = None,
    split: Annotated[
        str | None, typer.Option(metavar="COL", help="A column of train, val and test.")
    ] = None,
    task: Annotated[
        Literal["node", "link"], typer.Option(help="Classify nodes, or predict links.")
    ] = "node",
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="geomoe, or a baseline such as gcn or hgcn.")
    ] = None,
    recipe: Annotated[str, typer.Option(help="auto, paper, or a TOML file of settings.")] = "auto",
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. May be repeated."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the split and the training.")] = 0,
    device: DeviceOption = "auto",
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="A folder in which to save the run.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Carry on the run in --out.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run there.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
) -> None:
    """Train a model and print its scores."""
    if task == "link" and (label or split):
        raise InputError("--label and --split are for classifying nodes, not for --task link.")
    settings, graph = dict(map(_assignment, assignments or [])), open_data(data, seed)

    from geomoe import LinkPredictor, NodeClassifier

    kind = NodeClassifier if task == "node" else LinkPredictor
    columns = {"label": label, "split": split} if task == "node" else {}
    estimator = kind(model, recipe=recipe, settings=settings, seed=seed, device=device)
    estimator.fit(graph, nodes, id=id, out=out, resume=resume, overwrite=overwrite, **columns)
    scores = estimator.scores_ or {}
    print(json.dumps(scores) if as_json else _describe(scores, estimator.settings_.model))
    if out is not None:
        log.info("Saved the run in %s.", out)


def _assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, not {text!r}.")
    return key.strip(), value.strip()


def _describe(scores: dict[str, Any], model: str) -> str:
    blocks = [
        f"Trained for {scores['epochs']} epochs; kept epoch {scores['best_epoch']}.",
        _aligned(score_rows(scores, model)),
    ]
    if routing := scores["routing"]:
        shares = [
            [name, f"{share:.1%}", f"{routing['by_curvature'][name]:.1%}"]
            for name, share in routing["by_gate"].items()
        ]
        blocks.append(_aligned([["Share of nodes", "by gate", "by curvature"], *shares]))
        blocks.append(f"Routing agrees with curvature on {routing['agreement']:.1%} of nodes.")
    return "\n\n".join(blocks)


def _aligned(rows: list[list[str]]) -> str:
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, others)]) for name, *cells in rows
    )
