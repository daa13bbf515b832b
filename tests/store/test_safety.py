"""Two writers, a reader beside a writer, and folders that cannot be written."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from geomoe import InputError, NodeClassifier
from geomoe._util import files
from geomoe.store import folder
from geomoe.store.manifest import read_run
from geomoe.training.loop import NetworkTrainer
from tests import samples
from tests.interrupts import interrupt_after

HOLDER = """
import sys
from pathlib import Path
from geomoe._util.files import locked_folder
with locked_folder(Path(sys.argv[1])):
    print(flush=True)
    input()
"""


def quick(**settings):
    return NodeClassifier(settings={"max_epochs": 3} | settings)


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(NetworkTrainer, "step", lambda *_: pytest.fail("training began"))


@pytest.mark.parametrize("options", [{}, {"overwrite": True}])
def test_a_second_training_is_refused_before_the_first_has_saved(options, tmp_path, monkeypatch):
    def intrude():
        with pytest.raises(InputError, match="in use by other work"):
            quick(dropout=0.1).fit(samples.data(), out=tmp_path, **options)
        refused.append(True)

    refused = []
    interrupt_after(1, monkeypatch, stop=intrude)
    first = quick().fit(samples.data(), out=tmp_path)
    assert refused
    assert NodeClassifier.load(tmp_path).history_ == first.history_


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_without_flock_the_lock_of_a_crashed_machine_is_named(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    pytest.importorskip("filelock", "3.24")  # Earlier versions refuse such a file system.
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", unsupported)
    lock = tmp_path / files.LOCK_NAME
    lock.write_text("4321\nanother-machine\n")
    with pytest.raises(InputError) as refusal, files.locked_folder(tmp_path):
        pytest.fail("two machines could write at once")
    assert f"delete its lock, {lock}" in str(refusal.value)
    lock.unlink()
    with files.locked_folder(tmp_path):
        assert lock.exists()
    assert not lock.exists()


def test_another_process_holds_the_folder_until_it_dies(tmp_path):
    model, pipes = (
        quick().fit(samples.data()),
        {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE},
    )
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="in use"):
            model.save(tmp_path, overwrite=True)
        holder.kill()
    model.save(tmp_path)
    assert len(list(tmp_path.iterdir())) == 1 + len(read_run(tmp_path).checksums)


def test_a_folder_that_only_looks_empty_is_taken(tmp_path):
    (tmp_path / ".DS_Store").write_text("")
    quick().fit(samples.data(), out=tmp_path)
    assert (tmp_path / ".DS_Store").exists()


def test_bad_input_leaves_no_folder_behind(tmp_path):
    with pytest.raises(InputError, match="no setting"):
        quick(nonsense=1).fit(samples.data(), out=tmp_path / "runs" / "first")
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_made_is_named_before_training(tmp_path, no_training):
    (tmp_path / "file").write_text("")
    with pytest.raises(InputError, match=r"Cannot write \S+file/run: Not a directory"):
        quick().fit(samples.data(), out=tmp_path / "file" / "run")


def fill_the_disk(monkeypatch):
    real = Path.open

    def full(path, mode="r", *given, **named):
        if mode == "wb":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        return real(path, mode, *given, **named)

    monkeypatch.setattr(Path, "open", full)


def test_a_full_disk_is_found_before_training(tmp_path, monkeypatch, no_training):
    fill_the_disk(monkeypatch)
    with pytest.raises(OSError, match=r"^Cannot write \S+/run: No space left on device\.$"):
        quick().fit(samples.data(), out=tmp_path / "run")


def test_a_disk_that_fills_up_is_named_by_the_users_path(tmp_path, monkeypatch):
    interrupt_after(2, monkeypatch, stop=lambda: fill_the_disk(monkeypatch))
    with pytest.raises(InputError, match=r"^Cannot write \S+/run: No space left on device\.$"):
        quick().fit(samples.data(), out=tmp_path / "run")
    assert len(NodeClassifier.load(tmp_path / "run").history_) == 1


@pytest.mark.parametrize("refusals", [2, 5])
def test_a_reader_that_bars_replacing_does_not_end_the_training(refusals, tmp_path, monkeypatch):
    replace, left = Path.replace, list(range(refusals))

    def as_on_windows(draft, path):
        if path.name == "run.json" and left:
            left.pop()
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    monkeypatch.setattr(files.time, "sleep", lambda _: None)
    model = quick().fit(samples.data(), out=tmp_path)
    assert not left
    assert NodeClassifier.load(tmp_path).scores_ == model.scores_


def test_a_run_opens_while_it_is_replaced(tmp_path, monkeypatch):
    quick().fit(samples.data(), out=tmp_path)
    later, read = quick(max_epochs=2).fit(samples.data()), folder._read

    def overtaken(*given):
        monkeypatch.setattr(folder, "_read", read)
        later.save(tmp_path, overwrite=True)
        return read(*given)

    monkeypatch.setattr(folder, "_read", overtaken)
    assert NodeClassifier.load(tmp_path).scores_ == later.scores_
