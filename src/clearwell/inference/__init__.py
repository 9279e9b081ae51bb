"""Finds the type of each column from all its values: `infer_types`, and drafts of pipelines."""
