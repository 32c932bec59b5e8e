"""The pure engine, and the agent that runs it on Kafka."""
