"""HTCondor's collectors, queues and histories as sources."""
