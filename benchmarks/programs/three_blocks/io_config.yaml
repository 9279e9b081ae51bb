version: 0.1.1
default:
  DUCKDB_DATABASE: "{{ env_var('TRIPS_DATABASE') }}"
