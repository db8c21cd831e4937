name: CI

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: PostgreSQL ${{ matrix.postgresql }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        postgresql: [15, 16, 17, 18]
    env:
      VERSION: ${{ matrix.postgresql }}
      PG_CONFIG: /usr/lib/postgresql/${{ matrix.postgresql }}/bin/pg_config
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The tests of upgrading build the last release.
      - name: Install PostgreSQL from its project's repository
        run: |
          tools/setup postgresql-common
          sudo /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y
          sudo apt-get install -y "postgresql-$VERSION" "postgresql-server-dev-$VERSION"
      - run: COPT="$(cat .ci/compiler-flags)" make test
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: test-output-${{ matrix.postgresql }}
          path: build/test
