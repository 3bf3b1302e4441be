"""The result classes, with their summaries, tables and JSON."""
