"""Pipelines written in YAML: reading a file, its words, building from it, and its JSON Schema."""
