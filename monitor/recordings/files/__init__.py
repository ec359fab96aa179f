"""The one reader of recordings.

1. `text` or `binary` opens the file as a `table`: named columns whose cells come in batches. For text,
   `layout` finds the header, and `body` reads the rows.
2. `columns` or `tags` picks the wanted signals. `numbers`, `stamps` and `dates` read their cells, and
   `series` keeps the values.
3. `assembly` makes them a `recording`: `ordering` sorts the rows, `alignment` pairs the signals, `stretch`
   selects among the rows, and `sampling` finds the rate and the missed samples.

A file is read to its end before its first sample is given out, so a refusal never follows results.
"""

from .options import DATE_ORDERS, Progress, ReadOptions, SignalNames
from .reader import read, read_cells, read_loops
from .recording import Recording

__all__ = [
    "DATE_ORDERS",
    "Progress",
    "ReadOptions",
    "Recording",
    "SignalNames",
    "read",
    "read_cells",
    "read_loops",
]
