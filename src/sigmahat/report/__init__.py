"""One self-contained HTML page about a fit."""

from sigmahat.report.page import write_report

__all__ = ["write_report"]
