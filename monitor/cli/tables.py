"""Write numbers as a CSV file."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import click
import numpy as np

from firmon.core.arrays import Array

from ..errors import InputError


def write_table(path: Path, names: Sequence[str], blocks: Iterable[Array]) -> None:
    """A header, then the rows of each block. The path - stands for standard output."""
    try:
        with click.open_file(path, "w") as file:
            file.write(",".join(names) + "\n")
            for block in blocks:
                np.savetxt(file, block, "%.12g", ",")
    except BrokenPipeError:
        raise  # click ends quietly on it
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
