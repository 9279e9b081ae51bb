"""The typed kinds of column."""
