"""A web service that scores nodes as they arrive. It needs `pip install fastapi uvicorn`.

    python examples/service.py RUN edges.csv nodes.csv

The graph lives in this process's memory, so run one process. FastAPI answers in several threads.
"""

import sys
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from geomoe import InputError, NodeClassifier


class NewNode(BaseModel):
    id: str
    columns: dict[str, Any]
    neighbours: list[str] = []


class Label(BaseModel):
    label: str


def create_app(run: str, edges: str, nodes: str) -> FastAPI:
    live, app = NodeClassifier.load(run).attach(edges, nodes), FastAPI()

    @app.exception_handler(InputError)
    def refuse(_: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, status_code=422)

    @app.get("/nodes/{id}")
    def predict(id: str) -> dict[str, float]:
        [probabilities] = live.predict_proba([id]).tolist()
        return dict(zip(map(str, live.classes_), probabilities, strict=True))

    @app.post("/nodes", status_code=201)
    def add(node: NewNode) -> dict[str, float]:
        new_edges = [(node.id, neighbour) for neighbour in node.neighbours]
        live.add(nodes=[node.columns | {"id": node.id}], edges=new_edges)
        return predict(node.id)

    @app.delete("/nodes/{id}", status_code=204)
    def remove(id: str) -> None:
        live.remove(nodes=[id])

    @app.put("/nodes/{id}/label", status_code=204)
    def add_label(id: str, body: Label) -> None:
        live.add_labels({id: body.label})

    @app.post("/refresh", status_code=204)
    def refresh() -> None:
        live.refresh()

    return app


if __name__ == "__main__":
    uvicorn.run(create_app(*sys.argv[1:]), host="127.0.0.1", port=8000)
