# Airflow's own image with Clearwell in it. It runs as the user airflow. From the repository's root:
#   docker build -f deploy/airflow.Dockerfile -t clearwell-airflow .
FROM apache/airflow:3.4.1-python3.11
ARG EXTRAS=duckdb,excel,mysql,postgres
COPY --chown=airflow:root LICENSE README.md pyproject.toml /tmp/source/
COPY --chown=airflow:root src /tmp/source/src
# Naming the image's own version keeps pip from changing it.
RUN pip install --no-cache-dir "apache-airflow==${AIRFLOW_VERSION}" "/tmp/source[${EXTRAS}]" \
    && install -d -m 770 "${AIRFLOW_HOME}/.clearwell"
