import os
import time
from pathlib import Path

import pytest

from stainsvc.base import files
from stainsvc.base.staging import ABANDONED_AFTER_SECONDS, PREFIX, Staging


def test_a_live_run_is_left_alone_and_each_cleans_up_after_itself(tmp_path):
    with Staging(tmp_path) as first:
        draft = first.new_path()
        draft.write_text("in progress")
        with Staging(tmp_path):
            assert draft.read_text() == "in progress"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("silent_for", "kept"), [(30, True), (ABANDONED_AFTER_SECONDS + 5, False)])
def test_another_machines_folder_goes_only_once_its_heartbeat_has_stopped(tmp_path, silent_for, kept):
    folder, lock = tmp_path / f"{PREFIX}0123abcd-4567cdef", tmp_path / f"{PREFIX}0123abcd-4567cdef.lock"
    folder.mkdir()
    lock.touch()
    os.utime(lock, (time.time() - silent_for,) * 2)
    with Staging(tmp_path):
        assert (folder.exists(), lock.exists()) == (kept, kept)


def test_a_users_own_files_stay_though_their_names_begin_like_ours(tmp_path):
    (folder := tmp_path / f"{PREFIX}home").mkdir()
    (file := tmp_path / f"{PREFIX}notes").touch()
    for path in (folder, file):
        os.utime(path, (0, 0))
    with Staging(tmp_path):
        pass
    assert set(tmp_path.iterdir()) == {folder, file}


@pytest.mark.skipif(os.name == "nt", reason="links need privileges there")
def test_a_folder_replaces_a_broken_link(tmp_path):
    (final := tmp_path / "result").symlink_to("gone")
    with Staging(tmp_path) as staging:
        (draft := staging.new_path()).mkdir()
        staging.publish(draft, final)
    assert final.is_dir()


def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path):
    final = tmp_path / "result"
    (final / "old").mkdir(parents=True)
    with Staging(tmp_path) as staging:
        draft = staging.new_path()
        with pytest.raises(FileNotFoundError):
            staging.publish(draft, final)
        assert [path.name for path in final.iterdir()] == ["old"]
        (draft / "new").mkdir(parents=True)
        staging.publish(draft, final)
    assert [path.name for path in final.iterdir()] == ["new"]


def test_a_rename_outlasts_a_file_that_is_briefly_held(tmp_path, monkeypatch):
    """Only Windows refuses such a rename, so its refusal is played here."""
    refusals, replace = [PermissionError(), PermissionError()], Path.replace

    def reluctant(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", reluctant)
    files.write_atomically(tmp_path / "file", b"data")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"file": b"data"}


def test_a_large_folder_is_listed_only_now_and_then_but_is_still_cleared(tmp_path):
    for number in range(1000):
        (tmp_path / f"{number}.png").touch()
    with Staging(tmp_path) as first:
        pass
    first.folder.mkdir()  # as if that run had been killed
    left = []
    for _ in range(3):
        with Staging(tmp_path):
            left.append(first.folder.exists())
    assert left == [True, True, False]
