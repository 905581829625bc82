"""Keeps state.db small and quick, and finishes what a deletion began."""

from __future__ import annotations

import logging
import sqlite3
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from hermes_tui.config.home import Home
from hermes_tui.core.errors import HermesError
from hermes_tui.store import index
from hermes_tui.store.database import Database

MAX_SEGMENTS = 16  # Every word of a query is looked up in each segment.
MIN_FREE_BYTES = 8_000_000
MIN_FREE_SHARE = 0.25
MAX_BYTES_ERASED_AT_ONCE = 20_000_000


def maintain_store(home: Home) -> None:
    """Do the maintenance that is worthwhile, giving way to saves and other processes. Call it in a thread."""
    with _log_errors(), closing(Database(home)) as database:
        erase_deleted(database)
        if database.usage_lock.is_only_process():
            index.catch_up(database)
            index.run_with_repair(database, lambda: optimise(database))
            if _has_much_free_space(database):
                vacuum(database)


def erase_if_small(database: Database) -> bool:
    """Erase deleted text and return True, unless the store is so large that rewriting it would take seconds."""
    ((pages, size),) = database.rows("SELECT * FROM pragma_page_count, pragma_page_size")
    if pages * size <= MAX_BYTES_ERASED_AT_ONCE:
        erase_deleted(database)
        return True
    _empty_wal(database)
    return False


def erase_or_hand_over(database: Database) -> bool:
    """Erase deleted text, or start a process that does and return False. It is for a command that is about to end."""
    if erase_if_small(database):
        return True
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    command = [sys.executable, "-P", "-m", __name__, str(database.home.path)]
    subprocess.Popen(command, start_new_session=True, **streams)  # type: ignore[call-overload]
    return False


def erase_in_background(home: Home) -> None:
    """Erase deleted text in a thread. If the process ends first, the next start does it."""
    threading.Thread(target=_finish_deletion, args=[home], daemon=True).start()


def _finish_deletion(home: Home) -> None:
    with _log_errors(), closing(Database(home)) as database:
        erase_deleted(database)


@contextmanager
def _log_errors() -> Iterator[None]:
    try:
        yield
    except HermesError:  # Nothing depends on this work, and the next start tries again.
        logging.getLogger(__name__).exception("store maintenance failed")


def optimise(database: Database) -> None:
    if database.rows("SELECT count(DISTINCT segid) FROM search_idx")[0][0] > MAX_SEGMENTS:
        index.merge(database, database.usage_lock.is_only_process)


def _has_much_free_space(database: Database) -> bool:
    ((free, pages, size),) = database.rows("SELECT * FROM pragma_freelist_count, pragma_page_count, pragma_page_size")
    return bool(free * size >= MIN_FREE_BYTES and free >= pages * MIN_FREE_SHARE)


def erase_deleted(database: Database) -> None:
    """Erase deleted text from the index, the pages and the write-ahead log. What fails now stays in `chores`."""
    chores = dict(database.rows("SELECT name, id FROM chores"))  # A later deletion gives its rows new ids.
    if "purge" in chores:
        index.run_with_repair(database, lambda: index.purge(database))
        _finish_chore(database, chores["purge"])
    # Deleted rows are overwritten at once, but a row that once moved between pages may have left a scrap behind.
    if "vacuum" in chores and vacuum(database):
        _finish_chore(database, chores["vacuum"])
    if chores:
        _empty_wal(database)


def _finish_chore(database: Database, chore: int) -> None:
    with database.transaction() as db:
        db.execute("DELETE FROM chores WHERE id = ?", [chore])


def vacuum(database: Database) -> bool:
    """Vacuum the store, and return True if that finished. It stops as soon as anybody else wants the store."""
    usage_lock = database.usage_lock
    with usage_lock.vacuum_lock:
        if not usage_lock.is_idle():
            return False
        database.db.set_progress_handler(lambda: not usage_lock.is_idle(), 5000)
        try:
            database.db.execute("VACUUM")
        # It was interrupted, the store is busy, or there is no room for the copy.
        except sqlite3.OperationalError as error:
            logging.getLogger(__name__).info("vacuum put off: %s", error)
            return False
        finally:
            database.db.set_progress_handler(None, 0)
    _empty_wal(database)
    return True


def _empty_wal(database: Database) -> None:
    database.flush()  # This does the bulk of the work, and blocks nobody.
    with database.limit_lock_wait(2):  # Writers wait while this waits for readers.
        database.rows("PRAGMA wal_checkpoint(TRUNCATE)")


if __name__ == "__main__":
    _finish_deletion(Home(Path(sys.argv[1])))
