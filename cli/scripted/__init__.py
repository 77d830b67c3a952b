"""A model server and webhook receiver that do as each request says, for the tests, benchmarks and drill."""
