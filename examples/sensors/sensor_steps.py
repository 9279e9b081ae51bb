"""The extractor, filter and transformer that sensors.yaml names."""

import asyncio

from clearwell import Extractor, Filter, Transformer

PAGE_SIZE = 50
BROKEN_SENSOR = 999.0


class Stations(Extractor):
    """Stands for a slow API that gives weather stations a page at a time."""

    CHECKPOINT_INTERVAL = 200

    def __init__(self, pages: int, seconds_per_page: float):
        self.pages = pages
        self.seconds_per_page = seconds_per_page
        self.page = 0

    async def extract_records(self):
        while self.page < self.pages:
            await asyncio.sleep(self.seconds_per_page)
            for number in range(self.page * PAGE_SIZE, (self.page + 1) * PAGE_SIZE):
                noon = BROKEN_SENSOR if number % 100 == 0 else 10.0 + number % 15
                readings = [{"hour": 0, "celsius": number % 9 - 2.5}, {"hour": 12, "celsius": noon}]
                yield {"id": number, "readings": readings}
            self.page += 1

    def make_checkpoint(self):
        return self.page

    async def resume_from_checkpoint(self, checkpoint):
        self.page = checkpoint


class InRange(Filter):
    def __init__(self, field, low, high):
        self.field, self.low, self.high = field, low, high

    async def filter_record(self, record):
        return self.low <= record[self.field] <= self.high


class AddFahrenheit(Transformer):
    async def transform_record(self, record):
        record["fahrenheit"] = record["celsius"] * 1.8 + 32
        return record
