"""The catalog: its tables, and all SQL. It is the truth about every job."""
