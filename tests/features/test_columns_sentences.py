import json
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from pydantic import TypeAdapter

from geomoe._util.errors import InputError
from geomoe.features.columns import (
    ColumnChoices,
    ColumnEncoding,
    encode_columns,
    plan_columns,
    sentence,
)
from geomoe.io.reading import read_table
from geomoe.training.runtime import Runtime

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SAVED = TypeAdapter(list[ColumnEncoding])
TEXTS = ["My dog barks loudly", "A puppy was howling", "Shares fell sharply", "The market crashed"]


def table(cells):
    return read_table(pd.DataFrame({"note": cells}))


def saved(cells, model=MODEL):
    result = plan_columns(table(cells), (), ColumnChoices(text_model=model)).encodings
    return SAVED.validate_json(SAVED.dump_json(result))


# One test, as each worker that ran another would spend seconds importing the library again.
def test_a_real_model(sentence_model, monkeypatch, tmp_path):
    library = pytest.importorskip("sentence_transformers")
    vectors = library.SentenceTransformer(str(sentence_model)).encode(TEXTS)
    [encoding] = saved([*TEXTS, None])
    assert (encoding.model, encoding.width, any(encoding.sparse_features)) == (MODEL, 385, False)

    with monkeypatch.context() as patch:
        patch.setattr(sentence, "_run_model", lambda *_: pytest.fail("embedded a second time"))
        features = encode_columns(table([*TEXTS, None]), [encoding]).toarray()[:, :-1]
    varies = vectors.std(0) > 1e-4
    expected = (vectors - vectors.mean(0))[:, varies] / vectors.std(0)[varies]
    np.testing.assert_allclose(features[:4, varies], expected, atol=1e-3)
    assert not features[4].any()
    new = encode_columns(table(["Stocks are down"]), [encoding]).toarray()[0, :-1]
    assert (features @ new).argmax() in (2, 3)
    assert not encode_columns(table([None]), [encoding]).toarray()[0, :-1].any()

    changes = {
        "384 numbers, not 768": {"dimensions": 768},
        "other weights": {"probe": encoding.probe[::-1]},
    }
    for message, change in changes.items():
        with pytest.raises(InputError, match=message):
            encode_columns(table(TEXTS), [encoding.model_copy(update=change)])

    monkeypatch.chdir(sentence_model.parent)
    assert saved(TEXTS, Path(sentence_model.name))[0].model == str(sentence_model.resolve())
    for missing in ("no-one/no-model", tmp_path / "absent", tmp_path):
        with pytest.raises(InputError, match="cannot be loaded"):
            saved(TEXTS, missing)

    (tmp_path / "own.py").write_text("raise SystemExit('the code of a model ran')")
    module = {"idx": 0, "name": "0", "path": "", "type": "own.Module"}
    (tmp_path / "modules.json").write_text(json.dumps([module]))
    with pytest.raises(InputError, match="cannot be loaded"):
        saved(TEXTS, tmp_path)


def test_the_extra_is_named_when_it_is_absent(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match='the extra named "text"'):
        saved(TEXTS, "any/model")


def test_a_model_with_no_text_to_embed_gets_a_warning(caplog):
    assert [encoding.kind for encoding in saved(["a", "b"] * 3)] == ["category"]
    assert "`text_model=` is not used" in caplog.text


def test_the_model_runs_on_the_estimators_device_and_spares_the_global_generator(monkeypatch):
    devices = []

    class Model:
        def __init__(self, name, device, **_):
            devices.append(device)
            torch.nn.Linear(2, 2)

        def encode(self, sentences, **_):
            return np.array([[0.6, 0.8] if "dog" in text else [1, 0] for text in sentences])

    library = SimpleNamespace(SentenceTransformer=Model)
    monkeypatch.setitem(sys.modules, "sentence_transformers", library)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # "meta" has none.
    before = torch.get_rng_state()
    for device in ("cpu", "meta"):
        with Runtime(torch.device(device)).in_use(gradients=False):
            saved(TEXTS, "a/stand-in")
    assert devices == ["cpu", "meta"]
    assert torch.equal(torch.get_rng_state(), before)
