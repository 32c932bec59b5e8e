"""Feed the views from pools, files, Kafka and OpenSearch."""
