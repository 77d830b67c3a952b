"""Installs and runs the real programs, on loopback, for `llmspool up`, the tests and the benchmarks."""
