# The command and its server. From the repository's root:
#   docker build -f deploy/Dockerfile -t clearwell .
FROM python:3.11-slim-bookworm AS build
ARG EXTRAS=all
WORKDIR /source
COPY LICENSE README.md constraints.txt pyproject.toml ./
COPY src src
RUN python -m venv /opt/clearwell \
    && /opt/clearwell/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"

FROM python:3.11-slim-bookworm
RUN useradd --no-log-init --uid 10001 --user-group --home-dir /var/lib/clearwell clearwell \
    && install -d -o clearwell -g clearwell -m 700 /var/lib/clearwell /project
COPY --from=build /opt/clearwell /opt/clearwell
ENV PATH=/opt/clearwell/bin:$PATH CLEARWELL_HOME=/var/lib/clearwell
# By number, which lets Kubernetes verify that it is not root.
USER 10001:10001
WORKDIR /project
VOLUME /var/lib/clearwell
EXPOSE 6789
ENTRYPOINT ["clearwell"]
CMD ["serve", "--host", "0.0.0.0"]
