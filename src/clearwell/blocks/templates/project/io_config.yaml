# Connection profiles. A setting is looked up only when it is used, so unused services can stay.
# env_var reads the environment, or else a .env file beside this one. Keep secrets there.
version: 0.1.1
default:
  # DuckDB and SQLite: paths from this folder
  DUCKDB_DATABASE: warehouse.duckdb
  SQLITE_DATABASE: warehouse.sqlite

  # PostgreSQL
  POSTGRES_HOST: "{{ env_var('POSTGRES_HOST') }}"
  POSTGRES_PORT: "{{ env_var('POSTGRES_PORT', '5432') }}"
  POSTGRES_DBNAME: "{{ env_var('POSTGRES_DBNAME') }}"
  POSTGRES_USER: "{{ env_var('POSTGRES_USER') }}"
  POSTGRES_PASSWORD: "{{ env_var('POSTGRES_PASSWORD', '') }}"

  # MySQL and MariaDB
  MYSQL_HOST: "{{ env_var('MYSQL_HOST') }}"
  MYSQL_PORT: "{{ env_var('MYSQL_PORT', '3306') }}"
  MYSQL_DATABASE: "{{ env_var('MYSQL_DATABASE') }}"
  MYSQL_USER: "{{ env_var('MYSQL_USER') }}"
  MYSQL_PASSWORD: "{{ env_var('MYSQL_PASSWORD', '') }}"

  # Snowflake: a private key, or a password
  SNOWFLAKE_ACCOUNT: "{{ env_var('SNOWFLAKE_ACCOUNT') }}"
  SNOWFLAKE_USER: "{{ env_var('SNOWFLAKE_USER') }}"
  SNOWFLAKE_PRIVATE_KEY_PATH: "{{ env_var('SNOWFLAKE_PRIVATE_KEY_PATH', '') }}"
  SNOWFLAKE_PRIVATE_KEY_PASSPHRASE: "{{ env_var('SNOWFLAKE_PRIVATE_KEY_PASSPHRASE', '') }}"
  SNOWFLAKE_PASSWORD: "{{ env_var('SNOWFLAKE_PASSWORD', '') }}"
  SNOWFLAKE_DEFAULT_WH: "{{ env_var('SNOWFLAKE_WAREHOUSE', '') }}"
  SNOWFLAKE_DEFAULT_DB: "{{ env_var('SNOWFLAKE_DATABASE', '') }}"
  SNOWFLAKE_DEFAULT_SCHEMA: "{{ env_var('SNOWFLAKE_SCHEMA', 'PUBLIC') }}"
  SNOWFLAKE_ROLE: "{{ env_var('SNOWFLAKE_ROLE', '') }}"

  # CKAN
  CKAN_URL: "{{ env_var('CKAN_URL') }}"
  CKAN_API_KEY: "{{ env_var('CKAN_API_KEY', '') }}"

  # S3, or a store that works like it
  AWS_ACCESS_KEY_ID: "{{ env_var('AWS_ACCESS_KEY_ID') }}"
  AWS_SECRET_ACCESS_KEY: "{{ env_var('AWS_SECRET_ACCESS_KEY') }}"
  AWS_REGION: "{{ env_var('AWS_REGION', '') }}"
  AWS_ENDPOINT: "{{ env_var('AWS_ENDPOINT_URL', '') }}"

  # SFTP
  SFTP_USER: "{{ env_var('SFTP_USER') }}"
  SFTP_PASSWORD: "{{ env_var('SFTP_PASSWORD', '') }}"
