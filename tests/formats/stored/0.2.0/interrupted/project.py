"""Pipelines that are interrupted before their rows land, and one whose target is a file."""

from pathlib import Path

from clearwell import File, IntColumn, Phase, Pipeline, Table, batch_step

SHOP = "sqlite:///shop.sqlite"


@batch_step
def stop_if_asked(batch):
    if Path("stop").exists():
        raise KeyboardInterrupt
    return batch


def appending(name, **options):
    return Pipeline(
        name,
        source=File(f"{name}.csv", **options),
        phases=[
            Phase("clean", columns=[IntColumn("id"), IntColumn("net", on_error="drop_row")]),
            Phase("finish", steps=[stop_if_asked]),
        ],
        target=Table(SHOP, name, mode="append"),
    )


in_phase = appending("in_phase")
in_phase_with_cursor = appending("in_phase_with_cursor", cursor="id")
at_commit = appending("at_commit")
at_commit_with_cursor = appending("at_commit_with_cursor", cursor="id")

export = Pipeline("export", source=File("prices.csv", skip_unchanged=True), target="export.csv")
