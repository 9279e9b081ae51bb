# The server and MySQL, and with `--profile airflow` Airflow too. See docs/guides/production.md.
# Secrets come from the environment, and ports open on this machine's loopback only.

x-airflow: &airflow
  profiles: [airflow]
  build:
    context: ..
    dockerfile: deploy/airflow.Dockerfile
  restart: unless-stopped
  environment:
    AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?see docs/guides/production.md}
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow-api:8080/execution/
    AIRFLOW__CORE__EXECUTOR: LocalExecutor
    AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?see docs/guides/production.md}
    AIRFLOW__CORE__LOAD_EXAMPLES: "False"
    AIRFLOW__CORE__PARALLELISM: "4"
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${AIRFLOW_DB_PASSWORD:?see docs/guides/production.md}@airflow-db/airflow
    AIRFLOW_CONN_WAREHOUSE: mysql://clearwell:${MYSQL_PASSWORD:?see docs/guides/production.md}@mysql/warehouse
  volumes:
    - ${PROJECT:-./project}:/opt/airflow/dags:ro
    - airflow-logs:/opt/airflow/logs
    - airflow-runs:/opt/airflow/.clearwell
  depends_on:
    airflow-migrate: {condition: service_completed_successfully}
    mysql: {condition: service_healthy}

services:
  clearwell:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [serve, --host, 0.0.0.0, --read-only]
    init: true
    restart: unless-stopped
    stop_grace_period: 30s # runs get 5 s to end, and 5 more to roll back
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      CLEARWELL_TOKEN: ${CLEARWELL_TOKEN:?see docs/guides/production.md}
      WAREHOUSE_URL: mysql://clearwell:${MYSQL_PASSWORD:?see docs/guides/production.md}@mysql/warehouse
    ports: ["127.0.0.1:6789:6789"]
    volumes:
      - ${PROJECT:-./project}:/project:ro
      - runs:/var/lib/clearwell
    healthcheck:
      test: [CMD, python, -Ic, "import urllib.request as web; web.urlopen('http://127.0.0.1:6789/health')"]
      start_period: 30s
    depends_on:
      mysql: {condition: service_healthy}

  mysql:
    image: mysql:8.4
    command: [--local-infile=1] # for the quicker way to load
    restart: unless-stopped
    environment:
      MYSQL_DATABASE: warehouse
      MYSQL_USER: clearwell
      MYSQL_PASSWORD: ${MYSQL_PASSWORD:?see docs/guides/production.md}
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
    volumes:
      - mysql:/var/lib/mysql
    healthcheck:
      # Over TCP, which the image's server does not listen on until it is set up.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1]
      interval: 5s
      retries: 60

  airflow-db:
    profiles: [airflow]
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${AIRFLOW_DB_PASSWORD:?see docs/guides/production.md}
    volumes:
      - airflow-db:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=airflow]
      interval: 5s
      retries: 60

  airflow-migrate:
    <<: *airflow
    command: [db, migrate]
    restart: "no"
    depends_on:
      airflow-db: {condition: service_healthy}

  airflow-api:
    <<: *airflow
    command: [api-server]
    ports: ["127.0.0.1:8080:8080"]

  airflow-dag-processor:
    <<: *airflow
    command: [dag-processor]

  airflow-scheduler:
    <<: *airflow
    command: [scheduler, --skip-serve-logs] # the logs are on a shared volume

volumes:
  runs:
  mysql:
  airflow-db:
  airflow-logs:
  airflow-runs:
