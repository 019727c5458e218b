"""Quality control: measures, verdicts and reports."""
