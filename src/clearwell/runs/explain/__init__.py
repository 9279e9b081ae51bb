"""Answers about a run, as plain values with sensitive cells masked."""
