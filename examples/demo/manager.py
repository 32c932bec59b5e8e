"""The managers of the demo's recording, for CCTools' own Python: manager.py wq|vine PORT"""

import os
import random
import sys

assert os.environ["CATALOG_HOST"].startswith("127.0.0.1:")  # the default is a public catalog
rng = random.Random(1)
port = int(sys.argv[2])

if sys.argv[1] == "wq":
    from ndcctools.work_queue import Task, WorkQueue

    manager = WorkQueue(port, name="skim")
    set_cores = Task.specify_cores
    tasks = 400
else:
    from ndcctools.taskvine import Manager, Task

    manager = Manager(port, name="histograms")
    set_cores = Task.set_cores
    tasks = 180

for _ in range(tasks):
    task = Task(f"sleep {rng.randint(5, 40)}")
    set_cores(task, 1)
    manager.submit(task)
if sys.argv[1] == "vine":  # one that fits no worker
    task = Task("true")
    task.set_category("merge")
    manager.set_category_resources_max("merge", {"cores": 64})
    manager.submit(task)
while True:
    manager.wait(1)
