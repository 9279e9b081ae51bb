"""SQL databases: one load protocol, and a thin file for each dialect."""
