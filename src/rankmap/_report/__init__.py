"""One self-contained HTML page that says how good a map is."""

from rankmap._report.page import report, write_report
from rankmap._report.verdict import Verdict

__all__ = ["Verdict", "report", "write_report"]
