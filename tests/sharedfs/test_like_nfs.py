"""What c1 sees while c2 works on the same files. probes/observations.py has the steps.

A list that ends in two outcomes of one call gives them before and after the caches expire.
"""

import pytest

pytestmark = pytest.mark.engine

OBSERVE = "srun --nodelist=c1,c2 --nodes=2 --ntasks=2 --mem=1G python3 -B probes/two_hosts.py c2"

AFTER_REMOVAL = {
    "fstat": ["ok", "ESTALE"],
    "futimens_then_fstat": ["ESTALE", "ok", "ESTALE"],
    "uncached_read_write_ftruncate": ["ESTALE", "ESTALE", "ESTALE"],
    "cached_read": ["ok", "ESTALE"],
    "clean_close": "ok",
    "dirty_close": "ESTALE",
    "page_fault": "SIGBUS",
    "stat_by_path": 300_000,
}

EXPECTED = {
    **{
        f"{name}-{removal}": expected
        for name, expected in AFTER_REMOVAL.items()
        for removal in ("unlink", "replace")
    },
    "reopen-unlink": "ENOENT",
    "reopen-replace": "new",
    "futimens_after_rename": "ok",
    "removed_cwd": ["ESTALE", "ESTALE", "ESTALE"],
    "getcwd_when_removed": ["ok", "ok", "ENOENT", "ENOENT"],
    "create_after_failed_lookup": ["ENOENT", "ok", True],
    "create_then_listdir_or_local_create": ["ENOENT", "ok", "ENOENT", "ok"],
    "create_never_looked_up": "ok",
    "rewrite": [3, "longer"],
    "unflushed_write": [4, "data", "", "data"],
    "flushes": ["x", "xx", "xxx"],
    "append_from_both": "two\n",
    "append_in_turn": "123",
    "local_unlink": [[".nfs"], "old", [], [".nfs", "file"], "old", ["file"]],
    "silly_file_is_busy": ["ENOTEMPTY", "EBUSY"],
    "close_then_unlink": [],
    "contested_names": 200,
    "create_despite_cached_missing": ["EEXIST", 4],
    "locks": ["EAGAIN", "ok", "EAGAIN", "ok"],
    "byte_ranges": ["EAGAIN", "ok"],
    "blocking_lock": "60",
    "interrupted_lock": ["EINTR", "ok"],
    "sqlite_journal": [120, "ok"],
    "sqlite_wal": 1,  # of two rows: the hosts do not share the memory that its index is in
    "execute": "42\n",
    "shared_mapping": "after!",
}


@pytest.mark.parametrize("name", EXPECTED)
def test_two_hosts_see_what_they_would_on_nfsv3(probe, name):
    assert probe(OBSERVE)[name] == EXPECTED[name]


def test_no_observation_goes_unchecked(probe):
    assert probe(OBSERVE).keys() == EXPECTED.keys()
