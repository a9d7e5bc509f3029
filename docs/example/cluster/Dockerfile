# From the repository's root: docker build -f docs/example/cluster/Dockerfile -t piqt .
FROM rust:1-trixie AS build
WORKDIR /piqt
COPY . .
RUN cargo build --release --locked -p piqt-cli

FROM debian:trixie-slim
# LeRobot's videos need ffmpeg, and TLS needs the certificates.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates ffmpeg && rm -rf /var/lib/apt/lists/*
RUN useradd --create-home piqt && install -d -o piqt /runs
COPY --from=build /piqt/target/release/piqt /usr/local/bin/piqt
USER piqt
WORKDIR /runs
ENTRYPOINT ["piqt"]
