import os
import runpy
from pathlib import Path
from unittest import mock

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_the_example_learns(path, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ):
        variables = runpy.run_path(path, run_name="__main__")
        if mlflow := variables.get("mlflow"):
            client, run = mlflow.MlflowClient(), mlflow.last_active_run().info.run_id
            for name, history in variables["model"].histories_.items():
                logged = client.get_metric_history(run, f"{name}/val_loss")
                assert [metric.value for metric in logged] == [e.val_loss for e in history]
    assert float(capsys.readouterr().out.split()[-1]) > 0.85
