"""Reads each source into its checkpoint, from where earlier runs stopped."""
