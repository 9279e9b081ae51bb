"""An extractor, two transformers and a filter, as mixins that either tool's base classes take."""


class Events:
    def __init__(self, count):
        self.count = count
        self.index = 0

    async def extract_records(self):
        for n in range(self.index, self.count):
            yield {"id": n, "user": f"user{n % 977}", "cents": n * 7 % 10_000, "tags": {"a": n % 3}}
            self.index += 1

    async def make_checkpoint(self):
        return self.index

    async def resume_from_checkpoint(self, checkpoint):
        self.index = checkpoint


class AddField:
    def __init__(self, name, value):
        self.name = name
        self.value = value

    async def transform_record(self, record):
        record[self.name] = self.value
        return record


class Describe:
    async def transform_record(self, record):
        record["label"] = f"{record['user'].title()}/{record['tags']['a']}"
        return record
