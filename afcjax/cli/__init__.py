"""The `afcjax` command. It parses arguments and prints; whatever a command does is one call in `afcjax.workflows`."""

import gc
import sys
from collections.abc import Sequence

from afcjax.cli.arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. Bad input gives one line on standard error and the status 2."""
    try:
        options = vars(parser().parse_args(argv))
        # Loading JAX takes a second, which help and mistyped options should not wait for.
        from afcjax.cli.commands import run

        run(options)
    except (ValueError, OSError) as error:
        print("afcjax:", *str(error).split(), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("afcjax: interrupted", file=sys.stderr)
        return 130
    return 0


def program() -> int:
    """`main` as a whole process. It seldom searches JAX's many objects for garbage, and not at its exit."""
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    return status
