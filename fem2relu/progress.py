"""Long work names its stage here. The library never prints; the command line listens and shows it."""

import logging

log = logging.getLogger("fem2relu")


def stage(text: str) -> None:
    """Say what is being done now, such as "verifying"."""
    log.info(text)
