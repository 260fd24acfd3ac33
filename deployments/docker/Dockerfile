# From the checkout: docker build -f deployments/docker/Dockerfile -t penstock .
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN make build VERSION="$VERSION" && mkdir -m 700 /data

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/core /src/bin/connector /src/bin/ctl /usr/local/bin/
COPY --from=build --chown=7420:7420 /data /data
USER 7420:7420
# A node's folder is below the volume, whose own mode an engine may choose.
ENV PENSTOCK_DATA=/data/node PENSTOCK_LISTEN=0.0.0.0:7420 PENSTOCK_CONTEXT=/data/node/admin.json
VOLUME /data
EXPOSE 7420
CMD ["core", "run"]
