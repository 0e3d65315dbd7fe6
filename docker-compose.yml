# A Postgres to try streamclust on:
#   docker compose up --wait
#   streamclust demo --dsn postgresql://streamclust:streamclust@127.0.0.1:5432/streamclust
services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: streamclust
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-streamclust}
    ports:
      - "127.0.0.1:${POSTGRES_PORT:-5432}:5432"
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up a new volume listens on its socket alone.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "streamclust"]
      interval: 2s
      timeout: 5s
      retries: 30

volumes:
  data:
