"""`python -m recrawl.data_samples DIR` lays the sample crawl out in DIR, unless it is there, and serves its sites."""

import signal
import sys
from argparse import ArgumentParser
from contextlib import suppress
from threading import Event

from recrawl.data_samples.home import MARK, make_home, on_disk
from recrawl.data_samples.server import serving
from recrawl.errors import RecrawlError


def main() -> None:
    parser = ArgumentParser("python -m recrawl.data_samples", description="Serve the sample crawl's sites on loopback.")
    parser.add_argument("folder", metavar="DIR", help="a new folder for the sample crawl, or one that has it")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it too takes the port out of the settings
    try:
        root = on_disk(parser.parse_args().folder)
        if not (root / MARK).is_file():
            make_home(root)
        with suppress(KeyboardInterrupt), serving(root) as port:
            print(f"The sample crawl is in {root}.\nIts sites are on 127.0.0.1:{port} until Ctrl-C.", flush=True)
            Event().wait()
    except (RecrawlError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
