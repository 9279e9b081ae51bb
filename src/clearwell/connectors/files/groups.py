"""Cuts a source's files into groups that a cluster's workers read apart, to the same result."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import accumulate

import xxhash

from clearwell.connectors import DriverOnly, ReadContext, ReadReport
from clearwell.connectors.files import changes, finding, mixed_types
from clearwell.connectors.files.found import Found, Listing
from clearwell.connectors.files.layout.fixes import merged
from clearwell.connectors.files.partitioning import PartitionColumns
from clearwell.connectors.files.reading import Reader, WholeSource
from clearwell.connectors.files.tally import Tally

_GROUPS_FOR_A_READER = 6


@dataclass(frozen=True)
class FileGroup:
    """Consecutive files, with what they must know of the others.

    Attributes:
        files: The files. Those in a bucket have not been downloaded.
        whole: What the listing shows of all the files.
        known: What the files of other groups have shown, where that changes how these are read.
    """

    files: Sequence[Found]
    whole: WholeSource
    known: Tally = field(default_factory=Tally)

    def reader(self, context: ReadContext, file_encodings: Mapping[str, str]) -> Reader:
        """Fetch the files, and make their reader, whose tally goes into the context's report."""
        if changed := changes.first_unlike_its_stamp(self.files):
            raise DriverOnly(f"a worker does not see {changed.origin} as the driver does")
        files, tally = finding.downloaded(self.files, context.scratch), copy.deepcopy(self.known)
        tally.checksums = [changes.checksum([found]) for found in files if not found.is_local]
        context.report.details = tally
        return Reader(Listing(files, []), context, file_encodings, self.whole, tally)


def groups_of(listing: Listing, context: ReadContext) -> list[FileGroup]:
    """Group the files by their sizes, or by their number if they are in a bucket.

    The checksum of local files is begun too, so that `sum_up` need not keep the workers waiting.
    """
    files = listing.files
    if len(files) < 2:
        raise DriverOnly("it is a single file")
    if len({found.is_local for found in files}) > 1:
        raise DriverOnly("it has both local files and others")
    sizes = [max(found.stamp.size, 1) if found.stamp else 1 for found in files]
    count, total = _GROUPS_FOR_A_READER * context.readers, sum(sizes)
    grouped: dict[int, list[Found]] = {}
    for found, size, end in zip(files, sizes, accumulate(sizes), strict=True):
        found = replace(found, path=found.path.absolute())
        grouped.setdefault((2 * end - size) * count // (2 * total), []).append(found)
    columns = PartitionColumns({found.origin: found.partition for found in files})
    may_mix = mixed_types.may_mix_types(files)
    groups = [
        FileGroup(own, WholeSource(columns.only([found.origin for found in own]), may_mix))
        for own in grouped.values()
    ]
    groups[0].known.passed_over += listing.passed_over
    if files[0].is_local:
        thread = ThreadPoolExecutor(1, thread_name_prefix="clearwell")
        context.report.details = thread.submit(changes.checksum, files)
        thread.shutdown(wait=False)
    return groups


def revised(groups: Sequence[FileGroup], reports: Sequence[ReadReport]) -> list[FileGroup]:
    """Give the groups, with a new one for each that must be read again in the light of others."""
    if any(report.is_corrections for report in reports):
        raise DriverOnly("it has a file of corrected rejects")
    tallies: list[Tally] = [report.details for report in reports]
    whole = _sum(tallies)
    # A column has its first spelling in all files. Only then can its types be compared.
    is_misspelt = [not own.spellings.items() <= whole.spellings.items() for own in tallies]
    texts = set() if any(is_misspelt) else whole.text_columns
    return [
        replace(group, known=replace(group.known, spellings=whole.spellings, text_columns=texts))
        if misspelt or own.integer_columns & (texts - own.text_columns)
        else group
        for group, own, misspelt in zip(groups, tallies, is_misspelt, strict=True)
    ]


def sum_up(groups: Sequence[FileGroup], reports: Sequence[ReadReport], report: ReadReport) -> None:
    """Check the limits, and give `report` the notes and the checksum of all the files."""
    files = [found for group in groups for found in group.files]
    whole = _sum([own.details for own in reports])
    whole.check_size(f"{files[0].origin}, with the other files,")
    report.notes += whole.summary()
    report.advice[:] = merged(report.advice)
    if whole.checksums:  # one digest of all their bytes would have the driver download them all
        report.checksum = "files:" + xxhash.xxh3_128_hexdigest(" ".join(whole.checksums).encode())
    else:
        report.checksum = report.details.result()
        changes.check_unchanged(files, report.checksum)


def _sum(tallies: Sequence[Tally]) -> Tally:
    whole = Tally()
    for tally in tallies:
        whole.add(tally)
    return whole
