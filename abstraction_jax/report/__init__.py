"""Tables, plots, the HTML page and the verdicts, all derived from stored results."""
