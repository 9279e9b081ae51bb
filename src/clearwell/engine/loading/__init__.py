"""Settles that a target may change, and loads it once."""
