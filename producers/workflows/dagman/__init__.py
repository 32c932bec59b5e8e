"""A plain DAGMan run, from its DAG file and its logs."""
