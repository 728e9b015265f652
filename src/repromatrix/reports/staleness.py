"""Whether a record still speaks of the script that we have."""

from repromatrix.catalog.catalogue import Catalogue
from repromatrix.results.record import Record


def is_stale(record: Record, catalogue: Catalogue) -> bool:
    """A record whose script is unknown is not stale: there is nothing to compare it with."""
    repro = catalogue.repros.get(record.repro)
    return repro is not None and repro.sha256 != record.script_sha256
