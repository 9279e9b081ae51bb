"""Reads delimited text: its dialect, then its records a block at a time."""
