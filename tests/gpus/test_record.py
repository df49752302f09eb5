"""A node's record of its GPUs, without a cluster."""

import multiprocessing
import os
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

SOURCE = Path(__file__).parents[2] / "cluster/slurmfault_gpus/record.py"
records = SimpleNamespace(**runpy.run_path(str(SOURCE)))
pytestmark = pytest.mark.skipif(os.uname().sysname != "Linux", reason="needs Linux's OFD locks")
fork = multiprocessing.get_context("fork")


@pytest.fixture
def record(tmp_path):
    records.create(str(tmp_path / "record"), "c1", ["a100", ""], 100)
    return records.Record(str(tmp_path / "record"))


def test_each_gpu_has_its_type_and_a_name_of_its_own(record):
    assert [card.name for card in record.cards] == [b"Simulated a100", b"Simulated GPU"]
    assert len({card.uuid for card in record.cards}) == 2


def test_holders_share_one_gpus_memory_to_the_byte(record):
    first, second = record.claim(0), record.claim(0)

    assert [first.grow(60), second.grow(41), second.grow(40)] == [True, False, True]
    assert (record.free(0), record.free(1)) == (0, 100)
    first.shrink(10)
    assert record.free(0) == 10


def test_a_killed_process_holds_nothing(record):
    holds = fork.Event()

    def hold():
        record.claim(0).grow(70)
        holds.set()
        fork.Event().wait()

    holder = fork.Process(target=hold)
    holder.start()
    holds.wait()
    before, own = record.holders(0), record.claim(0)
    holder.kill()
    holder.join()

    assert before == {holder.pid: 70}
    assert own.grow(100)


def test_processes_that_race_never_get_more_than_there_is(record):
    start, end, shares = fork.Barrier(4), fork.Barrier(4), fork.SimpleQueue()

    def take_all():
        slot = record.claim(0)
        start.wait()
        shares.put(sum(slot.grow(1) for _ in range(2000)))
        end.wait()

    takers = [fork.Process(target=take_all) for _ in range(4)]
    for taker in takers:
        taker.start()
    for taker in takers:
        taker.join()

    assert sum(shares.get() for _ in takers) == 100


def test_one_process_too_many_gets_no_slot(record):
    assert all(record.claim(0) for _ in range(records.SLOTS))
    assert record.claim(0) is None
