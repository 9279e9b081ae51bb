"""The records job on Clearwell. Arguments: how many records, and the JSON Lines file to write."""

import sys

import records_steps as steps

from clearwell import Extractor, Filter, Phase, Pipeline, Transformer


class Events(steps.Events, Extractor): ...


class AddField(steps.AddField, Transformer): ...


class Describe(steps.Describe, Transformer): ...


class KeepEven(Filter):
    async def filter_record(self, record):
        return record["cents"] % 2 == 0


phase = Phase("events", [AddField("origin", "web"), Describe(), KeepEven()])
Pipeline(source=Events(int(sys.argv[1])), phases=[phase], target=sys.argv[2]).run()
