"""A workflow's tables, critical path and graph."""
