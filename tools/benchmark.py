"""Time firmon beside its peers and the bare receive loop, and print the tables of docs/performance.md.

    python tools/benchmark.py [PART ...]

With no part named, it runs them all. Needs Linux, and the `bench` and `test` extras.
"""

import click
from bench import library, service, wire

PARTS = [wire.wire, wire.shapes, library.library, service.latency, service.start, service.fleet]


@click.group(help=__doc__, commands=PARTS, chain=True, invoke_without_command=True)
@click.pass_context
def main(context):
    if context.invoked_subcommand is None:
        for part in PARTS:
            context.invoke(part)


if __name__ == "__main__":
    main()
