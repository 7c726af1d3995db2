"""The tests of the Python package. Importing them points it at the library that was built here."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
os.environ.setdefault("REPROFARM_LIBRARY", str(ROOT / "build" / "capi" / "libreprofarm.so"))
# With these, a child process imports the package and these tests from the checkout. Several
# tests share the cores, so it has one thread.
CHILD_VARIABLES = {
    "OMP_NUM_THREADS": "1",
    "PYTHONPATH": os.pathsep.join([str(ROOT / "python"), str(ROOT / "tests")]),
    "REPROFARM_LIBRARY": os.environ["REPROFARM_LIBRARY"],
}
# With these, it takes other code paths than a process that has the processor's widest vectors.
WITHOUT_VECTORS = {
    "ATEN_CPU_CAPABILITY": "default",
    "MKL_ENABLE_INSTRUCTIONS": "SSE4_2",
    "ONEDNN_MAX_CPU_ISA": "SSE41",
    "REPROFARM_DEVICE": "cpu:scalar",
}
