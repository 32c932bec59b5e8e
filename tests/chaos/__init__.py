"""The pipeline under faults, against `poolstream eval` of the same snapshots."""
