# Build from the root of the checkout; see docs/deploy.md.
FROM mambaorg/micromamba:2.0.5 AS installer

FROM debian:12-slim AS build
# Debian drops old versions, so a pin would stop the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates g++ gcc \
    && rm -rf /var/lib/apt/lists/*
COPY --from=installer /bin/micromamba /usr/local/bin/
WORKDIR /src
COPY . .
RUN tools/package/archive
RUN mkdir -p /opt/tombola \
    && tar -xf dist/tombola-*.tar.gz -C /opt/tombola --strip-components=1 \
       --exclude='libtombola*' --exclude=include --exclude=cmake --exclude=pkgconfig

FROM debian:12-slim
COPY --from=build /opt/tombola /opt/tombola
ENV PATH=/opt/tombola/bin:$PATH
USER 65532:65532
EXPOSE 7466
ENTRYPOINT ["tombolad"]
# It does not start without these files. Docker kills a container 10 s after asking it to stop.
CMD ["--listen=0.0.0.0:7466", \
     "--tls-cert=/run/secrets/tombola/server.pem", \
     "--tls-key=/run/secrets/tombola/server.key", \
     "--token-file=/run/secrets/tombola/token", \
     "--drain-timeout=4"]
