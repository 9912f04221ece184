"""A store's way to the storage and back. test_tracking_service.py does the same with MLflow's own tables."""

import gzip
import sqlite3
from contextlib import closing

import pytest

from jobs.cluster.snapshots import KEEP, Store
from model.errors import UserError
from pipeline.storage.folder import Folder


@pytest.fixture
def storage(tmp_path):
    return tmp_path / "storage"


@pytest.fixture
def open_store(tmp_path, storage):
    stores = []

    def open_store(machine, snapshots=storage):
        (tmp_path / machine).mkdir(exist_ok=True)
        stores.append(Store(tmp_path / machine, Folder.at(snapshots)))
        return stores[-1]

    yield open_store
    for store in stores:
        store.close()


def add(store, run, save=True):
    with closing(sqlite3.connect(store.database)) as connection, connection:
        connection.execute("CREATE TABLE IF NOT EXISTS runs (name)")
        connection.execute("INSERT INTO runs VALUES (?)", [run])
    if save:
        store.save()


def runs(database):
    with closing(sqlite3.connect(database)) as connection:
        return [name for (name,) in connection.execute("SELECT name FROM runs")]


def snapshots(storage):
    return sorted(storage.glob("*.db.gz"))


def test_another_machine_gets_the_last_state_and_old_snapshots_go(open_store, storage):
    head = open_store("head")
    for run in range(KEEP + 7):
        add(head, run)
    assert runs(open_store("laptop").database) == list(range(KEEP + 7))
    assert len(snapshots(storage)) == KEEP


def test_looking_adds_no_snapshot(open_store, storage):
    head = open_store("head")
    add(head, "a")
    before = snapshots(storage)
    head.save()
    open_store("laptop").save()
    assert snapshots(storage) == before


def test_an_open_transaction_is_left_out(open_store):
    head = open_store("head")
    add(head, "committed", save=False)
    with closing(sqlite3.connect(head.database)) as writer:
        writer.execute("INSERT INTO runs VALUES ('half done')")
        head.save()
    assert runs(open_store("laptop").database) == ["committed"]


def test_changes_that_a_crash_kept_from_the_storage_are_saved_at_the_next_start(open_store):
    head = open_store("head")
    add(head, "a")
    add(head, "b", save=False)
    open_store("head").save()
    assert runs(open_store("laptop").database) == ["a", "b"]


@pytest.mark.parametrize("content", [b"", b"not a database" * 100], ids=["emptied", "overwritten"])
def test_a_ruined_store_never_reaches_the_storage_and_is_restored_at_the_next_start(open_store, storage, content):
    head = open_store("head")
    add(head, "a")
    before = snapshots(storage)
    head.database.write_bytes(content)
    if content:
        with pytest.raises(UserError, match="Start the service again"):
            head.save()
    else:
        head.save()
    assert snapshots(storage) == before
    assert runs(open_store("head").database) == ["a"]


def test_a_damaged_snapshot_falls_back_to_the_one_before(open_store, storage, caplog):
    head = open_store("head")
    add(head, "a")
    add(head, "b")
    newest = snapshots(storage)[-1]
    newest.write_bytes(newest.read_bytes()[:-20])
    new_head = open_store("new head")
    assert f"{newest} is damaged" in caplog.text
    add(new_head, "c")
    assert runs(open_store("laptop").database) == ["a", "c"]


def test_nothing_starts_empty_when_every_snapshot_is_damaged(open_store, storage):
    add(open_store("head"), "a")
    snapshots(storage)[0].write_bytes(gzip.compress(b"something else"))
    with pytest.raises(UserError, match="Every snapshot"):
        open_store("new head")


def test_a_change_made_during_an_outage_is_saved_after_it(open_store, storage):
    head = open_store("head")
    storage.write_text("a file where the folder should be")
    with pytest.raises(UserError):
        add(head, "a")
    storage.unlink()
    head.save()
    assert runs(open_store("laptop").database) == ["a"]


def test_two_services_at_once_lose_neither_history(open_store, storage, tmp_path):
    head = open_store("head")
    add(head, "a")
    laptop = open_store("laptop")
    add(head, "from the head")
    add(laptop, "from the laptop")
    assert runs(open_store("third").database) == ["a", "from the head"]
    (fork,) = storage.glob("forks/*")
    (tmp_path / "fork.db").write_bytes(gzip.decompress(fork.read_bytes()))
    assert runs(tmp_path / "fork.db") == ["a", "from the laptop"]

    assert runs(open_store("laptop").database) == ["a", "from the head"]
    (kept,) = tmp_path.glob("laptop/unsaved-*.db")
    assert runs(kept) == ["a", "from the laptop"]


def test_the_store_of_one_storage_is_not_copied_into_another(open_store, tmp_path):
    add(open_store("laptop"), "a")
    open_store("laptop", tmp_path / "other").save()
    assert snapshots(tmp_path / "other") == []
