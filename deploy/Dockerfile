# Build from the repository's root:  docker build -f deploy/Dockerfile -t nightload .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /nightload ./cmd/nightload

FROM debian:stable-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates postgresql-client && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/nightload nightload
COPY --from=build /nightload /usr/bin/nightload
USER nightload
ENV NIGHTLOAD_STATE_DIR=/var/lib/nightload
# Mount the project here.
WORKDIR /project
ENTRYPOINT ["nightload"]
CMD ["serve"]
