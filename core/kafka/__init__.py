"""Kafka: its records and topics, the clients, and what the stream and the sinks share of a worker."""
