"""Each module yields tables. `make bench` runs them all and writes docs/performance.md."""
