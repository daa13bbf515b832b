import json
import os
import runpy
import socket
import threading
from http.client import HTTPConnection
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
import uvicorn

from geomoe import NodeClassifier

FOLDER = Path(__file__).parents[1] / "examples"
EXAMPLES = sorted({*FOLDER.glob("*.py")} - {FOLDER / "service.py"})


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


def test_the_service_answers_over_loopback(tmp_path):
    edges, nodes = FOLDER / "edges.csv", FOLDER / "nodes.csv"
    model = NodeClassifier(settings={"max_epochs": 5})
    model.fit(edges, nodes, label="kind").save(tmp_path / "run")
    app = runpy.run_path(FOLDER / "service.py")["create_app"](tmp_path / "run", edges, nodes)
    server, listener = uvicorn.Server(uvicorn.Config(app)), socket.create_server(("127.0.0.1", 0))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()

    def ask(method, path, body=None):
        connection = HTTPConnection(*listener.getsockname(), timeout=60)
        connection.request(method, path, json.dumps(body), {"Content-Type": "application/json"})
        with connection.getresponse() as response:
            return response.status, json.loads(response.read() or "null")

    columns = {"floor_area": 300, "power": "diesel", "night_deliveries": True}
    node = {"id": "new", "columns": columns, "neighbours": ["s001"]}
    [expected] = model.predict_proba(
        pd.concat([pd.read_csv(edges), pd.DataFrame({"source": ["new"], "target": "s001"})]),
        pd.concat([pd.read_csv(nodes), pd.DataFrame([columns | {"id": "new"}])]),
        only="new",
    )
    expected = dict(zip(model.classes_, expected, strict=True))
    try:
        assert ask("POST", "/nodes", node) == (201, pytest.approx(expected, abs=0.05))
        assert ask("POST", "/refresh") == (204, None)
        assert ask("GET", "/nodes/new") == (200, pytest.approx(expected, abs=1e-5))
        status, answer = ask("POST", "/nodes", node)
        assert (status, "already has the id 'new'" in answer["detail"]) == (422, True)
        assert ask("PUT", "/nodes/new/label", {"label": "farm"}) == (204, None)
        assert ask("DELETE", "/nodes/new") == (204, None)
        assert ask("GET", "/nodes/new")[0] == 422
    finally:
        server.should_exit = True
        thread.join()
