# For prometheus-sql-exporter. Connect as a member of pg_monitor, to each database with the extension.
# Watch the standbys too. Leave out sslmode if the server has TLS.
jobs:
  - name: snowflake
    interval: 15s
    connections:
      - postgres://monitor@localhost:5432/shop?sslmode=disable
    queries:
      - name: snowflake
        help: The snowflake ID generator
        values: [ids_issued, capacity_per_second, wait_seconds, clock_lead_seconds, registry_failing,
                 refusing]
        query: |
          SELECT ids_issued::float8, capacity_per_second::float8, wait_seconds, clock_lead_seconds,
                 (registry_error IS NOT NULL)::integer::float8 AS registry_failing,
                 (problem IS NOT NULL)::integer::float8 AS refusing
          FROM snowflake_status
