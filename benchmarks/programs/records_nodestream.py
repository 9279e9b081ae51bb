"""The records job on Nodestream, with its command's event loop and outbox size, and no store."""

import json
import sys

import records_steps as steps
import uvloop
from nodestream.pipeline import (
    Extractor,
    Filter,
    Pipeline,
    PipelineProgressReporter,
    Transformer,
    Writer,
)
from nodestream.pipeline.object_storage import ObjectStore


class Events(steps.Events, Extractor): ...


class AddField(steps.AddField, Transformer): ...


class Describe(steps.Describe, Transformer): ...


class KeepEven(Filter):
    async def filter_record(self, record):
        return record["cents"] % 2 != 0  # here, True takes the record out


class Lines(Writer):
    def __init__(self, file):
        self.file = file

    async def write_record(self, record):
        self.file.write(json.dumps(record) + "\n")


with open(sys.argv[2], "w") as file:
    chain = Events(int(sys.argv[1])), AddField("origin", "web"), Describe(), KeepEven(), Lines(file)
    uvloop.run(Pipeline(chain, 1000, ObjectStore.null()).run(PipelineProgressReporter()))
