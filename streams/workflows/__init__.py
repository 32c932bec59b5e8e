"""From a workflow's events to its statistics, documents and points."""
