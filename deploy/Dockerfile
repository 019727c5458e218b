# From the top of the repository: docker build -f deploy/Dockerfile -t stainsvc .

FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY migrations migrations
COPY plugins plugins
COPY stainsvc stainsvc
COPY worker worker
# Every worker needs torch for networks, since a CPU worker stands in for a GPU one. It takes several gigabytes.
ARG EXTRAS=postgres,torch
RUN python -m venv /opt/stainsvc \
    && /opt/stainsvc/bin/pip install --no-cache-dir --constraint constraints.txt ".[$EXTRAS]"

FROM python:3.12-slim
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/stainsvc stainsvc \
    && install -d -o stainsvc -g stainsvc -m 0700 /var/lib/stainsvc
COPY --from=build /opt/stainsvc /opt/stainsvc
ENV PATH=/opt/stainsvc/bin:$PATH \
    STAINSVC_HOME=/var/lib/stainsvc \
    NUMBA_CACHE_DIR=/tmp/numba
USER 10001:10001
WORKDIR /var/lib/stainsvc
VOLUME /var/lib/stainsvc
EXPOSE 8000
ENTRYPOINT ["stainsvc"]
CMD ["serve", "--host", "0.0.0.0"]
