"""Log a fit to MLflow: every candidate's epochs as they happen, then the scores and the run.

It writes to the folder `mlruns`. To use a tracking server, give its address in place of that one.
"""

import os
import tempfile
from pathlib import Path

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_ALLOW_FILE_STORE"] = "true"

import mlflow

from geomoe import EpochResult, NodeClassifier
from geomoe.datasets import load_dataset


def log_epoch(result: EpochResult) -> None:
    names = "train_loss", "val_loss", "val_score"
    metrics = {f"{result.candidate}/{name}": getattr(result, name) for name in names}
    mlflow.log_metrics(metrics, step=result.epoch)


mlflow.set_tracking_uri(Path("mlruns").resolve().as_uri())
mlflow.set_experiment("demo")
model = NodeClassifier(settings={"max_epochs": 30})
with mlflow.start_run(), tempfile.TemporaryDirectory() as folder:
    mlflow.log_params(model.get_params())
    model.fit(load_dataset("demo"), callbacks=[log_epoch], out=folder)
    mlflow.log_metrics({f"test_{name}": value for name, value in model.scores_["test"].items()})
    mlflow.log_artifacts(folder, "run")

print(f"Test accuracy: {model.scores_['test']['accuracy']:.3f}")
