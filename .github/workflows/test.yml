name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  server:
    name: PostgreSQL ${{ matrix.postgres }} on ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        postgres: [15, 16, 17, 18]
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    container: postgres:${{ matrix.postgres }}-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: scripts/test

  source:
    name: Linters and unit tests
    runs-on: ubuntu-24.04
    container: postgres:15-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: scripts/lint
      - run: scripts/test unit
