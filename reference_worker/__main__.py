"""The command line. Each command imports only what it needs, so that it starts quickly."""

import argparse
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from reference_worker.errors import ClassifiedError, StoreDown, UsageError
from reference_worker.logs import mask
from reference_worker.settings import Settings


@contextmanager
def _importing() -> Iterator[None]:
    """Modules never become garbage, and searching them for some is a quarter of start-up."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def work(settings: Settings, _: argparse.Namespace) -> int:
    # httpx loads its own command line, with rich and click, wherever those are installed.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    with _importing():
        from reference_worker import worker

    return worker.main(settings)


def migrate(settings: Settings, _: argparse.Namespace) -> int:
    from reference_worker.migrate import apply_migrations

    for name in apply_migrations(settings.database_url):
        print(f"applied {name}")
    return 0


def order(settings: Settings, args: argparse.Namespace) -> int:
    with _importing():
        from reference_worker.database import Database
        from reference_worker.orders import place_order

    with Database(settings) as database:
        revision = place_order(database, args.id, args.sku, args.quantity)
    print(f"order {args.id} is at revision {revision}")
    return 0


def console(settings: Settings, args: argparse.Namespace) -> int:
    from reference_worker.console import cli

    return cli.main(settings, args.words)


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="python -m reference_worker")
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("work", help="run a worker").set_defaults(command=work)
    commands.add_parser("migrate", help="apply new migrations").set_defaults(command=migrate)

    place = commands.add_parser("order", help="place an order")
    place.add_argument("id", type=int)
    place.add_argument("--sku", default="widget")
    place.add_argument("--quantity", type=int, default=1)
    place.set_defaults(command=order)

    # With no option prefix here, `--help` reaches the console's own parser.
    operate = commands.add_parser("console", help="inspect and repair runs", prefix_chars="+")
    operate.add_argument("words", nargs=argparse.REMAINDER)
    operate.set_defaults(command=console)
    return top


def main(argv: list[str] | None = None) -> int:
    args = parser().parse_args(argv)
    try:
        return int(args.command(Settings.from_environment(), args))
    except (UsageError, ClassifiedError, StoreDown) as error:
        print(mask(f"error: {error}"), file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1


if __name__ == "__main__":
    sys.exit(main())
