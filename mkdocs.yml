# The manual as a site, for Zensical. `python3 dev docs` builds it, and fails on a broken link.
# `.venv/bin/zensical serve` then shows it.
site_name: Clearwell
site_description: Clean messy tables, and load them whole, once, with every row accounted for.

theme:
  font: false # the site loads nothing from other hosts
  features:
    - content.code.copy
    - navigation.footer
    - navigation.tabs
    - search.highlight
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: {permalink: true}

nav:
  - Start:
      - Overview: index.md
      - installing.md
      - tutorial.md
  - Concepts:
      - concepts/pipelines.md
      - concepts/columns.md
      - concepts/steps.md
      - concepts/bad-rows.md
      - concepts/load-modes.md
      - concepts/guarantees.md
      - concepts/runs.md
      - concepts/state.md
      - concepts/translation.md
      - concepts/glossary.md
  - Guides:
      - Load data:
          - guides/quick-load.md
          - guides/monthly-files.md
          - guides/api.md
          - guides/nested-data.md
          - guides/singer.md
          - guides/replication.md
          - guides/change-capture.md
      - Keep tables up to date:
          - guides/incremental.md
          - guides/schema-changes.md
          - guides/history.md
      - Data quality:
          - guides/rejects.md
          - guides/contracts.md
          - guides/sensitive-data.md
          - guides/testing.md
      - Go live:
          - guides/dev-and-prod.md
          - guides/doctor.md
          - guides/scheduling.md
          - guides/monitoring.md
          - guides/production.md
          - guides/web-app.md
      - Other tools:
          - guides/dbt.md
          - guides/airflow.md
          - guides/cluster.md
      - Other styles and extensions:
          - guides/yaml.md
          - guides/blocks.md
          - guides/extractors.md
          - guides/writing-a-connector.md
      - Coming from:
          - guides/from-dlt.md
          - guides/from-mage.md
          - guides/from-phaser.md
          - guides/from-nodestream.md
          - guides/from-wprdc.md
  - Reference:
      - Overview: reference/index.md
      - reference/commands.md
      - Python:
          - reference/python/pipelines.md
          - reference/python/sources-and-targets.md
          - reference/python/columns.md
          - reference/python/steps.md
          - reference/python/types.md
          - reference/python/other-modules.md
          - reference/python/connector-classes.md
      - reference/settings.md
      - reference/limits.md
      - Connectors:
          - reference/connectors/files.md
          - reference/connectors/formats.md
          - reference/connectors/remote-files.md
          - reference/connectors/databases.md
          - reference/connectors/database-types.md
          - reference/connectors/other-databases.md
          - reference/connectors/lakes.md
          - reference/connectors/api.md
          - reference/connectors/portals.md
          - reference/connectors/ckan.md
      - reference/server.md
      - reference/recovery.md
      - reference/translated-python.md
      - reference/masking.md
      - reference/connector-interface.md
  - Project:
      - benchmarks.md
      - fault-trials.md
      - architecture.md
