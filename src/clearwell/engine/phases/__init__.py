"""Runs one phase: its declared columns and its steps, as expressions or in Python."""
