"""What each role takes in a minute in which it has nothing to do."""

import time

from bench.measuring import cpu_seconds, say
from tests.services.process import free_port

_SETTLING = 10
_A_DAY = 86400


def seconds_a_minute(lab, collector):
    """Return it by role. The pool is polled once, at the start."""
    say("a minute of idle time")
    pools = {"north": {"collectors": [collector.address], "interval": _A_DAY}}
    sinks = {"archive": {"path": lab.folder()}, "prometheus": {"listen": str(free_port())}}
    with lab.site(pools=pools, sinks=sinks, kafka_settings={"session_timeout": 30}) as site:
        alone = {"sinks": {"archive": {"path": lab.folder()}, "prometheus": {"listen": str(free_port())}}}
        roles = {role: site.start(role) for role in ("produce", "stream", "sink archive", "sink prometheus")}
        roles["run"] = site.start("run", config=site.variant("run", producer={"state_folder": lab.folder()}, **alone))
        site.wait_for(site.batches, "the first poll")
        site.drain("stream", "sink-archive", "sink-prometheus")
        time.sleep(_SETTLING)
        before = {role: cpu_seconds(process) for role, process in roles.items()}
        time.sleep(60)
        return {role: cpu_seconds(process) - before[role] for role, process in roles.items()}
