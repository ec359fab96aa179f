"""Time firmon beside its peers and the bare receive loop, and print the tables of docs/performance.md.

    python tools/benchmark.py [PART [OPTIONS]]

With no part named it runs them all, each in a fresh process, in about half an hour. It needs Linux, the
`bench` and `test` extras, and for `web` and `connectors` Chromium and mosquitto.
"""

import importlib
import subprocess
import sys

PARTS = {
    "wire": "wire",
    "shapes": "wire",
    "library": "library",
    "latency": "service",
    "start": "service",
    "fleet": "service",
    "files": "files",
    "web": "web",
    "connectors": "connectors",
}
"""Each part's module. Only that one is imported, so that the peers' memory is not counted as firmon's."""


def main():
    match sys.argv[1:]:
        case []:
            for part in PARTS:
                subprocess.run([sys.executable, __file__, part], check=True)
        case [part, *options] if part in PARTS:
            getattr(importlib.import_module(f"bench.{PARTS[part]}"), part)(options, f"benchmark.py {part}")
        case _:
            sys.exit(f"{__doc__}\nThe parts are {', '.join(PARTS)}.")


if __name__ == "__main__":
    main()
