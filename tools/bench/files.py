"""Time `firmon analyze` on a long, clean CSV file against `pandas.read_csv` on the same file."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

FIRMON = Path(sys.executable).with_name("firmon")
MODEL = ["--period", "64", "--basis", "laguerre", "--order", "8", "--pole", "0.7"]
PANDAS = """
import sys, time, pandas
began = time.perf_counter()
pandas.read_csv(sys.argv[1])
print(time.perf_counter() - began)
"""


def write(path: Path, rows: int, stamps: str) -> None:
    """Run in a process of its own, because a child's peak memory starts from its parent's."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    from firmon.core.plants import Plant

    u, y = Plant(seed=0).run(rows)
    times = {
        "none": {},
        "seconds": {"t": np.arange(rows) / 100},
        "iso": {"time": np.datetime64("2024-03-04") + np.arange(rows) * np.timedelta64(10, "ms")},
    }
    table = pa.table(times[stamps] | {"u": u.ravel().round(6), "y": y.ravel().round(6)})
    pyarrow.csv.write_csv(table, path)


def measure(command: list[str | Path], folder: str) -> tuple[float, float, float, str]:
    """Wall seconds, CPU seconds, peak megabytes and output of a command."""
    began = time.perf_counter()
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as child:
        output = child.stdout.read() if child.stdout else ""
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, output


@click.command(help=__doc__)
@click.option("--rows", default=10_000_000)
@click.option("--stamps", type=click.Choice(["none", "seconds", "iso"]), default="seconds")
@click.option("--choose", is_flag=True, help="Give no model.")
@click.option("--repeats", default=3)
def files(rows, stamps, choose, repeats):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.csv")
        writer = multiprocessing.Process(target=write, args=(path, rows, stamps))
        writer.start()
        writer.join()
        print(f"{rows:,} rows, {path.stat().st_size / 1e6:.0f} MB; the best of {repeats} runs")
        analyze = [FIRMON, "analyze", path, *([] if choose else MODEL)]
        pairs = [
            (measure([sys.executable, "-c", PANDAS, path], folder), measure(analyze, folder))
            for _ in range(repeats)
        ]
    pandas, firmon = (min(runs) for runs in zip(*pairs, strict=True))
    call = min(float(run[3]) for run, _ in pairs)
    for name, (wall, cpu, memory, _) in (("python with pandas.read_csv", pandas), ("firmon analyze", firmon)):
        print(f"{name:28} {wall:6.2f} s wall {cpu:6.2f} s CPU {memory:6.0f} MB")
    print(f"{'the read_csv call alone':28} {call:6.2f} s wall")
    print(f"ratio to the program {firmon[0] / pandas[0]:.2f}, to the call alone {firmon[0] / call:.2f}")
