"""Every benchmark but the one at the paper's size. One that fails does not stop the others."""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from benchmarks.games import SHARED
from benchmarks.measure import release_flag, table, timed

TIMING = (
    *("versions", "pipeline", "nightly", "ingest", "graph_kernels", "model_kernels"),
    *("targets", "scale", "database", "write_back", "cluster", "mobility_speed"),
)
"""These need the machine to themselves."""
QUALITY = (
    *(
        "real_logs",
        "campaign_nights",
        "ranking_quality",
        "money_quality",
        "observe_quality",
        "outcomes",
        "uplift_quality",
    ),
    *("mobility_quality", "mobility_evidence", "campaign_statistics", "campaign_readouts"),
    *("campaign_policy", "campaign_designs", "campaign_money", "flawed_exports", "s3_requests"),
)
"""These time nothing, so two run at once. The longest come first."""
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS")


def _run(name: str, *flags: str, **options: Any) -> tuple[str, float, str]:
    """Output that was held back is printed in one piece."""
    command = [sys.executable, "-m", f"benchmarks.{name}", *flags]
    seconds, done = timed(partial(subprocess.run, command, text=True, check=False, **options))
    print(done.stdout or "", end="", flush=True)
    return name, seconds, "FAILED" if done.returncode else "passed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these")
    release_flag(parser)
    given = parser.parse_args()
    if unknown := set(given.names) - {*TIMING, *QUALITY}:
        parser.error(f"no benchmark is called {min(unknown)}")
    timing, quality = (
        [x for x in kind if x in (given.names or kind)] for kind in (TIMING, QUALITY)
    )
    flags = {"versions": ("--release", given.release)}
    with tempfile.TemporaryDirectory() as games:
        os.environ[SHARED] = games
        results = [_run(name, *flags.get(name, ())) for name in timing]
    os.environ.update(dict.fromkeys(_THREADS, "1"))
    with ThreadPoolExecutor(2) as pool:
        results += pool.map(
            partial(_run, stdout=subprocess.PIPE, stderr=subprocess.STDOUT), quality
        )
    print()
    table(["benchmark", "seconds", "result"], results)
    sys.exit(any(result == "FAILED" for *_, result in results))


if __name__ == "__main__":
    main()
