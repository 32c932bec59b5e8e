"""A real manager, for CCTools' own Python: cctools_manager.py wq|vine PORT PROJECT

Six tasks succeed, one fails, two keep running, and one waits for a worker that never comes.
"""

import os
import sys

kind, port, project = sys.argv[1], int(sys.argv[2]), sys.argv[3]
assert os.environ["CATALOG_HOST"].startswith("127.0.0.1:")  # the default is a public catalog

if kind == "wq":
    from ndcctools.work_queue import Task, WorkQueue

    manager = WorkQueue(port, name=project)
    limit, categorise = manager.specify_category_max_resources, Task.specify_category
else:
    from ndcctools.taskvine import Manager, Task

    manager = Manager(port, name=project)
    limit, categorise = manager.set_category_resources_max, Task.set_category

limit("small", {"cores": 1, "memory": 50, "disk": 50})
limit("huge", {"cores": 64})
for command, category in [
    *[("true", "small")] * 6,
    ("false", "small"),
    *[("sleep 900", "small")] * 2,
    ("true", "huge"),
]:
    task = Task(command)
    categorise(task, category)
    if command == "false":  # an exit code is no failure to a manager, but a missing output is
        task.specify_output_file("missing") if kind == "wq" else task.add_output(manager.declare_buffer(), "missing")
    manager.submit(task)
while True:
    manager.wait(1)
