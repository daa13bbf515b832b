"""Redraw the paper's figures 1, 3, 4 and 5 from our raw results, into docs/figures.

python benchmarks/figures.py
"""

import argparse

import accuracy as plan
import altair as alt
import pandas as pd
from gate import WEIGHTS
from tables import DOCS, TITLES, scores

from geomoe.report.charts import COLOURS

INK = "#1d2433"
MIN_BIN_SIZE = 10
SHAPE_TITLES = dict(zip(plan.SHAPES, ["Grids", "Trees", "Rings", "Mixed"], strict=True))
ACCURACY = alt.Y("accuracy:Q", title="test accuracy, %", scale=alt.Scale(zero=False))


def runs(cases):
    """Return a data frame with a row for each seed of each case: its fields and its accuracy."""
    return pd.DataFrame(
        fields | {"accuracy": value} for fields, case in cases for value in scores(case).values()
    )


def seeds_and_means(frame, x, colour, joined=False):
    """Chart each graph's accuracies as dots, and their means as ticks or, if `joined`, a line."""
    base = alt.Chart(frame, width=200, height=190).encode(x=x, color=colour)
    seeds = base.mark_circle(size=22, opacity=0.45).encode(y=ACCURACY)
    means = base.mark_line(point=True) if joined else base.mark_tick(thickness=2.5, size=28)
    layers = seeds + means.encode(y=alt.Y("mean(accuracy):Q", title=ACCURACY["title"]))
    column = alt.Column("graph:N", title=None, sort=list(dict.fromkeys(frame["graph"])))
    return layers.facet(column=column).resolve_scale(y="independent")


def shapes():
    """Chart figure 1: each single expert and the mixture, on the generated graphs."""
    models = {name: {"experts": name} for name in ("euclidean", "hyperbolic", "spherical")}
    models["mixture"] = {}
    frame = runs(
        ({"graph": title, "model": name}, plan.paper(graph, settings))
        for graph, title in SHAPE_TITLES.items()
        for name, settings in models.items()
    )
    scale = alt.Scale(domain=[*COLOURS, "mixture"], range=[*COLOURS.values(), INK])
    x = alt.X("model:N", sort=list(models), title=None, axis=alt.Axis(labelAngle=-25))
    return seeds_and_means(frame, x, alt.Color("model:N", scale=scale, legend=None))


def gate():
    """Chart figure 3: the gate's mean weights against curvature."""
    frame = pd.read_json(WEIGHTS).rename(columns=lambda c: c.removeprefix("weight_"))
    frame = frame[frame["graph"].isin(["photo", "cora"]) & (frame["nodes"] >= MIN_BIN_SIZE)]
    long = frame.melt(["graph", "curvature"], list(COLOURS), "expert", "weight")
    scale = alt.Scale(domain=list(COLOURS), range=list(COLOURS.values()))
    lines = alt.Chart(long.assign(graph=long["graph"].map(TITLES)), width=330, height=190)
    return lines.mark_line(point=True).encode(
        x=alt.X(
            "curvature:Q",
            title="curvature, stretched near 0",
            scale=alt.Scale(type="symlog", constant=0.03, nice=False),
            axis=alt.Axis(values=[-0.4, -0.1, 0, 0.1, 0.4, 1]),
        ),
        y=alt.Y("weight:Q", title="mean weight", scale=alt.Scale(domain=[0, 1])),
        color=alt.Color("expert:N", scale=scale, title=None),
        column=alt.Column("graph:N", title=None, sort="descending"),
    )


def sweep(setting):
    """Chart figure 4 or 5: accuracy against the value of one setting."""
    frame = runs(
        ({"graph": TITLES[graph], "value": value}, plan.swept(graph, setting, value))
        for graph in plan.SWEPT
        for value in plan.SWEEPS[setting]
    )
    x = alt.X("value:O", title=setting, axis=alt.Axis(labelAngle=0))
    return seeds_and_means(frame, x, alt.value(INK), joined=True)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    (DOCS / "figures").mkdir(exist_ok=True)
    charts = {"shapes": shapes(), "gate": gate()} | {key: sweep(key) for key in plan.SWEEPS}
    for name, chart in charts.items():
        styled = (
            chart.configure_view(stroke=None)
            .configure_axis(gridColor="#eef0f4", titleFontWeight="normal")
            .configure_header(labelFontSize=13)
        )
        styled.save(DOCS / "figures" / f"{name.replace('_', '-')}.png", scale_factor=1.5)
