"""The examples of docs/library.md run as they stand."""

import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "library.md"


def test_the_examples_run(capsys):
    recording, no_probe, stream = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    exec(recording, {})
    assert capsys.readouterr().out.startswith("512 ")
    exec(no_probe, {})
    gain = re.search(r"value=([0-9.]+)", capsys.readouterr().out)
    assert float(gain[1]) == pytest.approx(1.5, rel=0.1)
    exec(stream, {})
    assert re.fullmatch(r"drift 20\d gain up .*\ndegraded\n", capsys.readouterr().out)
