"""Sources, engine and sinks put together, as one process or as roles on Kafka."""
