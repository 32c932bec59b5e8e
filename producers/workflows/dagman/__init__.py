"""A plain DAGMan run, from its DAG file and its logs."""

LOG_SUFFIX = ".dagman.out"
YAML_BRAINDUMP = "braindump.yml"
TEXT_BRAINDUMP = "braindump.txt"
BRAINDUMPS = {YAML_BRAINDUMP, TEXT_BRAINDUMP}
