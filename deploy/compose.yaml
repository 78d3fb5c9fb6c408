# The example project with its two databases in containers:
#   export DB_PASSWORD=... NIGHTLOAD_PASSWORD=...
#   docker compose -f deploy/compose.yaml up -d
#   docker compose -f deploy/compose.yaml exec nightload nightload run
x-database: &database
  image: postgres:17
  restart: unless-stopped
  environment:
    POSTGRES_PASSWORD: ${DB_PASSWORD:?set DB_PASSWORD}
  healthcheck:
    test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]
    interval: 2s
    retries: 30

services:
  shop:
    <<: *database
    volumes: ["shop:/var/lib/postgresql/data", "../seed:/docker-entrypoint-initdb.d:ro"]

  warehouse:
    <<: *database
    shm_size: 1gb
    volumes: ["warehouse:/var/lib/postgresql/data"]

  nightload:
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: [serve, --listen, "0.0.0.0:8642"]
    restart: unless-stopped
    stop_grace_period: 90s
    read_only: true
    cap_drop: [ALL]
    ports: ["127.0.0.1:8642:8642"]
    volumes: ["..:/project:ro", "state:/var/lib/nightload"]
    tmpfs: [/tmp]
    environment:
      WAREHOUSE_URL: postgres://postgres@warehouse/postgres
      SHOP_URL: postgres://postgres@shop/postgres
      PGPASSWORD: ${DB_PASSWORD}
      NIGHTLOAD_PASSWORD: ${NIGHTLOAD_PASSWORD:?set NIGHTLOAD_PASSWORD}
    depends_on:
      shop: { condition: service_healthy }
      warehouse: { condition: service_healthy }

volumes: { shop: {}, warehouse: {}, state: {} }
