import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save
from torch_geometric.nn import SAGEConv

from geomoe import InputError, LinkPredictor, NodeClassifier
from geomoe.report import write_report
from geomoe.store import disk, folder
from tests import samples
from tests.interrupts import interrupt_after


def quick(estimator=NodeClassifier, **settings):
    return estimator(settings=samples.QUICK | settings)


@pytest.fixture(scope="module")
def fitted():
    return quick().fit(samples.data())


def test_a_loaded_run_saves_the_same_files_and_no_pickle(fitted, tmp_path):
    fitted.save(tmp_path / "a")
    NodeClassifier.load(tmp_path / "a").save(tmp_path / "b")
    first, second = ({p.name: p.read_bytes() for p in (tmp_path / n).iterdir()} for n in "ab")
    assert first == second
    assert {Path(name).suffix for name in first} == {".json", ".safetensors"}


def test_tensors_are_written_as_safetensors_would_and_without_a_copy(fitted, tmp_path):
    large = torch.rand(1 << 20)
    kinds = torch.bool, torch.int8, torch.int64, torch.bfloat16, torch.float64
    tensors = {str(kind): torch.arange(6).view(2, 3).T.to(kind) for kind in kinds} | {
        "large": large,
        "shared": large[7:9],
        "one of a column": torch.eye(3)[1:2, 1],
        'é "scalar"': torch.tensor(2.0, requires_grad=True),
        "empty": torch.from_numpy(np.empty((5, 0))),
    }
    assert any(
        np.shares_memory(np.asarray(piece), large) for piece in folder._safetensors_pieces(tensors)
    )
    folder.write_run(tmp_path, folder.SavedRun(fitted.run_, {"weights": tensors}))
    plain = {
        key: tensor.detach().clone(memory_format=torch.contiguous_format)
        for key, tensor in tensors.items()
    }
    assert next(tmp_path.glob("weights-*")).read_bytes() == save(plain)


def test_nothing_is_written_over_unasked(fitted, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="other files"):
        fitted.save(tmp_path)
    with pytest.raises(InputError, match="is a file"):
        fitted.save(tmp_path / "notes.txt", overwrite=True)
    fitted.save(tmp_path, overwrite=True)
    with pytest.raises(InputError, match="already holds a run"):
        quick().fit(samples.data(), out=tmp_path)
    quick(max_epochs=2).fit(samples.data(), out=tmp_path, overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert len(list(tmp_path.iterdir())) == 2 + len(folder.read_run(tmp_path).checksums)


@pytest.mark.parametrize("survived", range(3))
def test_a_save_that_dies_midway_leaves_the_old_run(fitted, tmp_path, monkeypatch, survived):
    fitted.save(tmp_path)
    other, write, written = quick(max_epochs=2).fit(samples.data()), disk.write_file, []

    def failing(*given, **named):
        if len(written) == survived:
            raise OSError("No space left on device")
        written.append(write(*given, **named))

    monkeypatch.setattr(disk, "write_file", failing)
    with pytest.raises(OSError, match="No space"):
        other.save(tmp_path, overwrite=True)
    assert NodeClassifier.load(tmp_path).scores_ == fitted.scores_


def edit_manifest(run, change):
    fields = json.loads((run / "run.json").read_text())
    change(fields)
    (run / "run.json").write_text(json.dumps(fields))


def edit_settings(run, **changes):
    edit_manifest(run, lambda fields: fields["members"][0]["settings"].update(changes))


def flip_a_bit(run):
    path = next(run.glob("weights-*"))
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (flip_a_bit, "has changed"),
        (lambda f: next(f.glob("weights-*")).unlink(), "is missing"),
        (lambda f: (f / "run.json").unlink(), "not a saved run"),
        (lambda f: (f / "run.json").write_text('{"format": 1, "ta'), "cannot be read"),
        (lambda f: edit_manifest(f, lambda m: m.pop("preprocessor")), "bad preprocessor"),
        (lambda f: edit_settings(f, num_layers=5), "do not fit"),
        (lambda f: edit_manifest(f, lambda m: m.update(format=99)), "format 99.*Upgrade"),
        (lambda f: edit_settings(f, wings=2), "wings=2.*Upgrade"),
        (lambda f: edit_settings(f, model="x"), "'x'.*Upgrade"),
        (lambda f: edit_manifest(f, lambda m: m.update(task="fly")), "'fly'.*Upgrade"),
        (lambda f: edit_settings(f, dropout=7), r"bad members\.0\.settings"),
    ],
)
def test_a_damaged_or_newer_run_gets_a_clear_error(fitted, tmp_path, damage, message):
    fitted.save(tmp_path)
    damage(tmp_path)
    with pytest.raises(InputError, match=message):
        NodeClassifier.load(tmp_path)


@pytest.mark.parametrize(
    "edit",
    [
        lambda m: m["classes"].pop(),
        lambda m: m["classes"].append(9),
        lambda m: m.update(classes=[]),
        lambda m: m.update(classes=[0, 0, 0]),
        lambda m: m.update(scores={}),
        lambda m: m["scores"].pop("baseline"),
        lambda m: m["scores"]["test"].update(accuracy="high"),
        lambda m: m["scores"].update(routing={"a": 1}),
        lambda m: m["members"][0].update(history=[]),
        lambda m: m["members"][0].update(history=[], best_epoch=0),
        lambda m: m.update(members=[]),
        lambda m: m["checksums"].pop("outcome"),
    ],
)
def test_an_edited_manifest_is_called_damaged(fitted, tmp_path, edit):
    fitted.save(tmp_path)
    edit_manifest(tmp_path, edit)
    for use in (NodeClassifier.load, write_report):
        with pytest.raises(InputError, match="is damaged"):
            use(tmp_path)


@pytest.mark.parametrize("estimator", [NodeClassifier, LinkPredictor])
def test_after_ctrl_c_training_resumes_as_if_never_stopped(estimator, tmp_path, monkeypatch):
    data = samples.data()
    chosen = {"layerwise": False, "residual": True}
    chosen["anneal_learning_rate"] = False  # Which would follow max_epochs.
    whole = quick(estimator, **chosen).fit(data)
    interrupt_after(13, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        quick(estimator, **chosen).fit(data, out=tmp_path)
    first = {"preset": "residual"} if estimator is NodeClassifier else {}
    so_far = quick(estimator, max_epochs=13, **chosen, **first).fit(data)
    np.testing.assert_array_equal(estimator.load(tmp_path).embed(data), so_far.embed(data))

    resumed = quick(estimator).fit(data, out=tmp_path, resume=True)
    assert (resumed.history_, resumed.scores_) == (whole.history_, whole.scores_)
    assert not list(tmp_path.glob("checkpoint-*"))


def test_resuming_needs_the_same_problem(tmp_path, monkeypatch):
    data = samples.data()
    interrupt_after(3, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        quick(dropout=0.1).fit(data, out=tmp_path)
    with pytest.raises(InputError, match="not finished"):
        write_report(tmp_path)
    with pytest.raises(InputError, match=r"started with dropout=0\.1"):
        quick(dropout=0.2).fit(data, out=tmp_path, resume=True)
    with pytest.raises(InputError, match="other edges, features or labels"):
        quick(dropout=0.1).fit(
            data.clone().update({"y": data.y.flip(0)}), out=tmp_path, resume=True
        )
    assert len(quick(dropout=0.1, max_epochs=5).fit(data, out=tmp_path, resume=True).history_) == 5


@pytest.mark.parametrize(
    ("estimator", "changes", "message"),
    [
        (NodeClassifier, {"features": np.eye(90)[:, :3]}, "other edges, features or labels"),
        (NodeClassifier, {"ignore": "nope"}, "no column 'nope'"),
        (LinkPredictor, {"nodes": None, "label": None}, "started with task=node"),
    ],
)
def test_resuming_names_what_has_changed(estimator, changes, message, tmp_path, monkeypatch):
    edges, nodes = samples.tables()
    arguments = {"nodes": nodes, "label": "kind", "out": tmp_path}
    interrupt_after(2, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        quick().fit(edges, **arguments)
    with pytest.raises(InputError, match=message):
        quick(estimator).fit(edges, **arguments | changes, resume=True)


def test_own_experts_must_be_passed_again(tmp_path):
    data, experts = samples.data(), {"euclidean": SAGEConv}
    model = NodeClassifier(settings=samples.QUICK, experts=experts).fit(data, out=tmp_path)
    with pytest.raises(InputError, match="experts of your own"):
        NodeClassifier.load(tmp_path)
    loaded = NodeClassifier.load(tmp_path, experts=experts)
    np.testing.assert_array_equal(loaded.embed(data), model.embed(data))
