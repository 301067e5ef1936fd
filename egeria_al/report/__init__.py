"""Writing a survey's report as HTML, JSON and CSV."""
