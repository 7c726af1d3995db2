"""Freezes a data folder with several kinds of open finding, for test_upgrade.py.

    PYTHONPATH=tests .venv/bin/python tests/formats/freeze_findings.py ARCHIVE

The archive of format 1 was made with the binary of that release, named in REPROFARM_BINARY.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

from harness.binary import FAIL
from harness.farm import ONE_CASE, Farm

VENDOR_CASE = ONE_CASE + "arithmetic = 'vendor-fp32'\n"
FLAKY_CASE = "[[gemm]]\nm = 3\nn = 5\nk = 7\nrepeats = 8\n"
APPROVED_CASE = "[[gemm]]\nm = 1\nn = 1\nk = 1\n"
AGENTS = ["a", "b", "waived", "flaky", "excused"]


def make_history(farm):
    farm.start_agent("a", device="cpu:scalar")
    farm.start_agent("b", device="cpu:scalar")
    farm.run(suite=APPROVED_CASE)
    farm.decide("baseline", "approve", 1)

    farm.start_agent("waived", "--inject", "flip", device="cpu:scalar")
    farm.run(suite=VENDOR_CASE, expect=FAIL)
    farm.decide("baseline", "waive", "2-1", "--until", "2999-01-01")
    # In format 1 the waiver then spreads to a refuted digest of our own arithmetic.
    farm.spawn("run", *farm.run_arguments(ONE_CASE)).wait()

    farm.start_agent("flaky", "--inject", "intermittent", device="cpu:scalar")
    farm.run("--only", "a", "--only", "flaky", suite=FLAKY_CASE, expect=FAIL)

    farm.start_agent("excused", "--inject", "flip", device="cpu:scalar")
    only = ["--only", "a", "--only", "b", "--only", "excused"]
    farm.run(*only, suite=VENDOR_CASE, expect=FAIL)
    farm.decide("baseline", "waive", "5-1", "--until", "2999-01-01")
    farm.coordinator.terminate()
    farm.coordinator.wait()


def main():
    with tempfile.TemporaryDirectory() as folder:
        farm = Farm(Path(folder))
        try:
            farm.start_coordinator()
            make_history(farm)
        finally:
            farm.stop()
        with tarfile.open(sys.argv[1], "x:xz") as archive:
            for name in ["data", *AGENTS]:
                archive.add(farm.folder / name, name)


if __name__ == "__main__":
    main()
