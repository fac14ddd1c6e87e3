# Debian in both stages: the Kafka and SQLite clients are C, linked against glibc.
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN go build -tags sqlite_fts5,sqlite_math_functions -trimpath -ldflags "-X main.version=$VERSION" -o /mergeq ./cmd/mergeq

FROM debian:bookworm-slim
# curl is for the health check, and tzdata for the time zones of update windows.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 mergeq \
    && useradd --uid 10001 --gid mergeq --home-dir /var/lib/mergeq --shell /usr/sbin/nologin mergeq \
    && install --directory --owner mergeq --group mergeq /var/lib/mergeq /etc/mergeq
COPY --from=build /mergeq /usr/local/bin/mergeq

# Numeric, so that Kubernetes can tell that it is not root.
USER 10001:10001
# The embedded queue and database go here: mount a volume to keep them.
WORKDIR /var/lib/mergeq
# On this address mergeq needs MERGEQ_TOKENS or MERGEQ_TOKENS_FILE.
ENV MERGEQ_LISTEN=0.0.0.0:8080
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD curl --fail --silent --insecure "http${MERGEQ_TLS_CERT:+s}://127.0.0.1:${MERGEQ_LISTEN##*:}/readyz"
ENTRYPOINT ["mergeq"]
CMD ["serve"]
