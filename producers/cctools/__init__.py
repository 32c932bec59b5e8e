"""The catalogs of Work Queue and TaskVine as a source."""
