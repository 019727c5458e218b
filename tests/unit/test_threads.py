import os
import subprocess
import sys
import time

import pytest

from stainsvc.base.processes import process_map
from stainsvc.base.threads import available_cores, cgroup_quotas, ordered_map


def test_results_come_in_order_and_work_stays_just_ahead():
    started = []

    def work(number):
        started.append(number)
        time.sleep(0.002 * (number % 3))
        return number

    for expected, result in enumerate(ordered_map(work, range(40), 3)):
        assert result == expected
        assert len(started) <= expected + 7


def test_an_error_stops_the_rest():
    started = []
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda number: started.append(number) or 1 / number, range(1000), 2))
    assert len(started) < 10


@pytest.mark.skipif(sys.platform != "linux", reason="only there is shared memory a file")
def test_threads_stand_in_for_processes_without_shared_memory():
    code = """
import resource
from stainsvc.base.processes import process_map
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
print(*process_map(abs, [-1, -2, -3], 2))
"""
    assert subprocess.check_output([sys.executable, "-B", "-c", code], text=True) == "1 2 3\n"


def test_threads_stand_in_for_processes_where_the_function_cannot_be_pickled():
    assert list(process_map(lambda number: -number, range(3), 2)) == [0, -1, -2]


def test_a_schedulers_grant_limits_the_cores(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert available_cores() == 1


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no affinity masks")
def test_the_affinity_mask_limits_the_cores():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert available_cores() == 1
    finally:
        os.sched_setaffinity(0, cores)


def test_quotas_of_both_cgroup_versions_and_of_ancestors_are_found(tmp_path):
    files = {
        "job/cpu.max": "250000 100000",
        "job/step/cpu.max": "max 100000",
        "cpu,cpuacct/old/cpu.cfs_quota_us": "400000",
        "cpu,cpuacct/old/cpu.cfs_period_us": "100000",
        "membership": "0::/job/step\n3:cpu,cpuacct:/old\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(cgroup_quotas(tmp_path, tmp_path / "membership")) == [3, 4]
