"""QC reports for people: a self-contained HTML page and a CSV table. All that is read from disk is untrusted."""
