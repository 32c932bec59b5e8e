"""A plain DAGMan run, from its DAG file and its logs."""

LOG_SUFFIX = ".dagman.out"
BRAINDUMPS = {"braindump.yml", "braindump.txt"}
