FROM rust:{rust}-bookworm AS build
WORKDIR /project
COPY . .
RUN cargo build --release

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 tzdata \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --create-home --uid 10001 pipeline && install -d -o pipeline /data
COPY --from=build /project/target/release/{name} /usr/local/bin/{name}
USER 10001
# Relative paths start here.
WORKDIR /data
ENTRYPOINT ["{name}", "--no_show"]
