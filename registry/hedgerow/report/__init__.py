"""One self-contained HTML page on a model: what it promises, where its budget went, and how it does on a table."""

from hedgerow.report.page import report

__all__ = ["report"]
