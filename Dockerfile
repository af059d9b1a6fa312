FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /lethe ./cmd/lethe

# Alpine rather than scratch, for CA certificates and a wget to check health with.
FROM alpine:3.22
COPY --from=build /lethe /usr/local/bin/lethe
USER 65532:65532
CMD ["lethe", "worker"]
