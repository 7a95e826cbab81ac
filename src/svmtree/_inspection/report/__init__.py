"""The HTML report, with its template, style and script."""
