# Untested: see docs/deployment.md. From the root of the checkout:
#
#   docker build -f deploy/Dockerfile -t xtomp .

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w ${VERSION:+-X xtomp/internal/version.String=$VERSION}" -o /xtomp .

FROM scratch
# For TLS to NATS, and for the client commands.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /xtomp /xtomp
USER 65532:65532
EXPOSE 61613
ENTRYPOINT ["/xtomp"]
# A container's loopback cannot be reached from outside it.
CMD ["--listen", "61613"]
