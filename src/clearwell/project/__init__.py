"""A project on disk: how its pipelines are found."""
