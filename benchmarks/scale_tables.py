"""The tables of docs/benchmarks/speed.md and scale.md. `tables.py` writes them into the pages."""

from common import recorded

GRAPHS = {"cora": "Cora", "pubmed": "PubMed", "photo": "Photo"}
PEERS = {"gat": "GAT", "gcn": "GCN", "sparse_gcn": "Sparse GCN"}
STAGES = {
    "Reading the files": ("train", "read"),
    "Curvature": ("train", "curvature"),
    "Positions": ("train", "positions"),
    "Other inputs, and one epoch of each preset": ("train", "training"),
    "Weighing the ensemble, and the scores": ("train", "scores"),
    "The report's diagnostics": ("train", "diagnosis"),
    "All of `train`": ("train", "seconds"),
    "All of `predict`, with the same store": ("predict", "seconds"),
}
PARTS = {
    "feature product": "The experts' product with the features",
    "experts": "The three experts and the classifier's graph layer",
    "gate": "The gate",
    "mining": "Searching for hard negatives",
    "contrastive loss": "Contrastive loss",
    "backward": "The whole backward pass",
    "the rest": "Input dropout, the gate's product with the features, other losses, Adam",
}
KERNELS = {
    "mixture": ("The three experts in one pass", "The default on `twitch-es`, 60 epochs"),
    "dropout": ("Dropout", "The paper's recipe on Photo, 60 epochs"),
    "transposed_product": ("Transposed sparse product", "The paper's recipe on Photo, 60 epochs"),
    "sphere": ("Mean on the sphere", "The paper's recipe on Cora, 200 epochs"),
    "attention": ("Attention", "GAT on Cora, 200 epochs"),
    "ball": ("Möbius bias", "HGCN on Cora, 200 epochs"),
}


def _gb(mb):
    return f"{mb / 1024:.1f} GB"


def epoch_times():
    rows = [["Graph", "GeoMoE", *PEERS.values(), *(f"Ratio to {peer}" for peer in PEERS.values())]]
    for name, result in recorded("training", "speed").items():
        times = (f"{result[model]:.0f} ms" for model in ("geomoe", *PEERS))
        rows.append([GRAPHS[name], *times, *(f"{result[f'over_{peer}']:.2f}" for peer in PEERS)])
    return rows


def epoch_memory():
    results, titles = recorded("training", "memory"), {"geomoe": "GeoMoE"} | PEERS
    kinds = {"peak_mb": "Whole process", "added_mb": "Added by preparing and training"}
    rows = ([title, *(f"{results[m][key]:.0f} MB" for m in titles)] for key, title in kinds.items())
    return [["Peak memory on Photo", *titles.values()], *rows]


def epoch_scaling():
    rows = [["", "20,000 nodes", "200,000 nodes", "Ratio"]]
    for key, title, unit in [("ms", "An epoch", "ms"), ("added_mb", "Memory added", "MB")]:
        result = recorded("training", "scaling")[key]
        rows.append(
            [
                title,
                *(f"{result[n]:,.0f} {unit}" for n in ("20k", "200k")),
                f"{result['ratio']:.1f}",
            ]
        )
    return rows


def epoch_parts():
    results = recorded("training", "breakdown").values()
    rows = (
        [title, *(f"{result[key] / result['total']:.0%}" for result in results)]
        for key, title in PARTS.items()
    )
    return [["Share of an epoch", *GRAPHS.values()], *rows]


def against_the_release():
    idle = recorded("wall_time", "idle")
    rows = [
        ["Task", f"Commit `{idle['earlier']}`", "Now", "Ratio", "Now, on one thread", "Speed-up"]
    ]
    seconds = {
        f"`{task}`": [runs[name]["seconds"] for name in ("then", "now", "one_thread")]
        for task, runs in idle["tasks"].items()
    }
    seconds["All twelve"] = [sum(column) for column in zip(*seconds.values(), strict=True)]
    for title, (then, now, one) in seconds.items():
        ratios = f"{now / then:.2f}", f"{one / now:.2f}"
        rows.append([title, f"{then:.1f} s", f"{now:.1f} s", ratios[0], f"{one:.1f} s", ratios[1]])
    return rows


def busy_machine():
    rows = [["Beside a busy process", "Default threads", "One thread", "Speed of the default"]]
    for job, times in recorded("wall_time", "busy").items():
        default, one = times["default"], times["one_thread"]
        title = "`geomoe train` on the sample files" if job == "readme" else f"`{job}`"
        rows.append([title, f"{default:.1f} s", f"{one:.1f} s", f"{one / default:.2f}"])
    return rows


def kernel_savings():
    jobs = [(*titles, recorded("kernels", name)) for name, titles in KERNELS.items()]
    for run, title in {"first": "The first command", "later": "A later command"}.items():
        jobs.append(("Small-graph curvature", title, recorded("kernels", "uncompiled")[run]))
    rows = [["Kernel", "Job", "With", "Without", "Speed-up"]]
    for kernel, job, result in jobs:
        times = (f"{result[key]:.1f} s" for key in ("seconds_with", "seconds_without"))
        rows.append([kernel, job, *times, f"{result['ratio']:.2f}"])
    return rows


def _sizes_in_mb(result):
    return {
        "Peak private memory in `train`": result["train"]["private_mb"],
        "Peak private memory in `predict`": result["predict"]["private_mb"],
        "The store": result["store_mb"],
    }


def million():
    results = [recorded("scale", "million")[nodes] for nodes in ("100000", "1000000")]
    rows = [["", "100,000 nodes, 1M edges", "1M nodes, 10M edges", "Ratio"]]
    for title, (command, stage) in STAGES.items():
        small, large = (result[command][stage] for result in results)
        rows.append([title, f"{small:.1f} s", f"{large:.1f} s", f"{large / small:.1f}"])
    for title in _sizes_in_mb(results[0]):
        small, large = (_sizes_in_mb(result)[title] for result in results)
        rows.append([title, _gb(small), _gb(large), f"{large / small:.1f}"])
    return rows


def hundred_million():
    results = [recorded("scale", name) for name in ("text_ids", "hundred_million")]
    rows = [["", "35M edges, from CSV", "100M edges, from Parquet", "1B edges (extrapolated)"]]
    for title, (command, stage) in STAGES.items():
        few, many = (result[command][stage] for result in results)
        rows.append([title, f"{few / 60:.1f} min", f"{many / 60:.1f} min", f"{many / 360:.1f} h"])
    for title in _sizes_in_mb(results[0]):
        few, many = (_sizes_in_mb(result)[title] for result in results)
        rows.append([title, _gb(few), _gb(many), f"{many / 102.4:.0f} GB"])
    return rows


def two_machines():
    one, two = (recorded("scale", "two_machines")[size] for size in "12")
    rows = [["10M edges", "One machine", "The first of two", "The second", "Larger share"]]
    for key, title in {"predict": "Preparing and predicting", "positions": "Positions"}.items():
        alone, *both = (rank[key] for rank in one["ranks"] + two["ranks"])
        rows.append([title, *(f"{t:.0f} s" for t in (alone, *both)), f"{max(both) / alone:.2f}"])
    return rows


def second_rank():
    titles = {
        "arxiv": "arxiv, by default",
        "generated": "300,000 nodes, 3M edges, one network",
    }
    rows = [["Memory of `train`", "One rank", "Added by a second rank", "Increase"]]
    for name, title in titles.items():
        result = recorded("scale", "second_rank")[name]
        rows.append(
            [
                title,
                f"{result['first_mb']:.0f} MB",
                f"{result['second_mb']:.0f} MB",
                f"{result['share']:.0%}",
            ]
        )
    return rows


def reading_times():
    long, tall, wide = (recorded("reading", name) for name in ("long", "tall", "wide"))
    files = {
        "A million edges in CSV, read into a graph": long["edges.csv"],
        "The same edges, separated by spaces": long["edges.txt"],
        "A million edges with weights and dates": long["events.csv"],
        "200,000 nodes by 10 columns, read and encoded": tall["nodes.csv"],
    }
    rows = [[title, f"{times['cpu']:.1f}", ""] for title, times in files.items()]
    for kind in ("decimals", "counts"):
        times = (f"{wide[f'{kind}, 20000'][reader]['cpu']:.1f}" for reader in ("geomoe", "pandas"))
        rows.append([f"120 rows by 20,000 columns of {kind}, read and encoded", *times])
    return [["File", "CPU seconds", "`pandas.read_csv` alone"], *rows]


def threads():
    results = recorded("scale", "threads")
    rows = [["arxiv", "One thread", "Two threads", "Speed-up"]]
    for stage, title in {"training": "The epochs", "fit": "All of `fit`"}.items():
        one, two = (sum(run[stage] for run in results[n]) / len(results[n]) for n in ("one", "two"))
        rows.append([title, f"{one:.1f} s", f"{two:.1f} s", f"{results['ratios'][stage]:.2f}"])
    return rows
