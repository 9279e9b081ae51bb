"""Runs a plan: extracts, runs the phases, loads, and picks up where a run stopped."""
