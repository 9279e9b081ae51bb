"""Reads JSON, as one document or as a record on each line."""
