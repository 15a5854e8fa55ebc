"""A fit as one HTML page that needs nothing else: no network, no script and no Python."""

from linkfit.present.report.page import write_report

__all__ = ["write_report"]
