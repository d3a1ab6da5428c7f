# docker build --target server -t backtrail .
# docker build --target agent -t backtrail-agent .

# The same release of Debian as below, whose RocksDB the server links.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY packaging/scripts/deps packaging/scripts/
RUN packaging/scripts/deps build
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    packaging/scripts/cargo build --release --locked --bin backtrail --bin backtrail-agent \
    && install -D -s -t /out target/release/backtrail target/release/backtrail-agent

# It runs as root, since engines give capabilities to no other user. docker-compose.yml has the rest.
FROM debian:bookworm-slim AS agent
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libelf1 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -m 700 /var/lib/backtrail-agent
COPY LICENSE /usr/share/doc/backtrail-agent/
COPY --from=build /out/backtrail-agent /usr/bin/
VOLUME /var/lib/backtrail-agent
ENTRYPOINT ["backtrail-agent"]

FROM debian:bookworm-slim AS server
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl libelf1 librocksdb7.8 libssl3 \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 7447 backtrail \
    && useradd --uid 7447 --gid 7447 --home-dir /nonexistent --shell /usr/sbin/nologin backtrail \
    && install -d -m 700 -o backtrail -g backtrail /var/lib/backtrail
COPY LICENSE /usr/share/doc/backtrail/
COPY --from=build /out/backtrail /usr/bin/
ENV BACKTRAIL_DATA=/var/lib/backtrail BACKTRAIL_LISTEN=0.0.0.0:7447
USER 7447:7447
VOLUME /var/lib/backtrail
EXPOSE 7447
# With TLS or without. No certificate need name this address, and nothing secret is sent.
HEALTHCHECK --interval=10s --start-period=60s \
    CMD ["sh", "-c", "curl -fs http://127.0.0.1:7447/readyz || curl -fsk https://127.0.0.1:7447/readyz"]
ENTRYPOINT ["backtrail"]
CMD ["serve"]
