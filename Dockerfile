# The official PostgreSQL image with snowflake, or with "--target extension" the files alone.
# See docs/containers.md.
ARG PG_MAJOR=18
ARG BASE=postgres:${PG_MAJOR}-trixie

FROM ${BASE} AS build
ARG PG_MAJOR
RUN apt-get update && apt-get install --yes --no-install-recommends \
        g++ make "postgresql-server-dev-${PG_MAJOR}" libssl-dev libkrb5-dev \
        libcurl4-openssl-dev nlohmann-json3-dev libzookeeper-st-dev
WORKDIR /snowflake
COPY Makefile snowflake.control ./
COPY sql sql
COPY src src
RUN make --jobs="$(nproc)" install REGISTRY=yes DESTDIR=/files \
        PG_CONFIG="/usr/lib/postgresql/${PG_MAJOR}/bin/pg_config" && \
    strip --strip-debug /files/usr/lib/postgresql/*/lib/*.so

# CloudNativePG mounts this beside its own image, which need not have the registry's libraries.
FROM scratch AS extension
ARG PG_MAJOR
COPY --from=build /files/usr/lib/postgresql/${PG_MAJOR}/lib/snowflake.so /lib/
COPY --from=build /files/usr/share/postgresql/${PG_MAJOR}/extension/ /share/extension/
COPY LICENSE /licenses/snowflake/

FROM ${BASE} AS server
RUN apt-get update && \
    apt-get install --yes --no-install-recommends ca-certificates libcurl4 libzookeeper-st2 && \
    rm -rf /var/lib/apt/lists/*
COPY --from=build /files/ /
COPY LICENSE /usr/share/doc/snowflake/
