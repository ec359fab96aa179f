"""The examples of docs/library.md run as they stand."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "library.md"


def test_the_examples_run(capsys):
    recording, stream = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    exec(recording, {})
    assert capsys.readouterr().out.startswith("512 ")
    exec(stream, {})
    assert re.fullmatch(r"drift 20\d gain up .*\ndegraded\n", capsys.readouterr().out)
