"""Pipelines as folders of blocks: loaders, transformers and exporters, one to a file."""

from clearwell.blocks.building import pipeline_of
from clearwell.blocks.calls import get_repo_path
from clearwell.blocks.decorators import data_exporter, data_loader, test, transformer

__all__ = ["data_exporter", "data_loader", "get_repo_path", "pipeline_of", "test", "transformer"]
