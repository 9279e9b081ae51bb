variables: {year: "2024", month: "01", warehouse: duckdb}
retries: 2

blocks:
  load_trips: []
  clean_trips: [load_trips]
  export_trips: [clean_trips]
