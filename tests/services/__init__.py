"""The real services that the tests run against, each a plain process on loopback."""
