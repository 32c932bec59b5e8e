"""The OpenSearch sink."""

from poolstream.core.registry import SinkType

OPENSEARCH = SinkType(
    name="opensearch",
    settings="poolstream.sinks.opensearch.config:OpenSearch",
    make="poolstream.sinks.opensearch.sink:make_sink",
    check="poolstream.sinks.opensearch.checks:check",
    libraries=("httpx",),
    store="opensearch",
    replacer="poolstream.sinks.opensearch.replacing:OpenSearchReplacer",
    reads_documents=True,
    example=(
        'endpoint = "http://localhost:9200"',
        'username = "poolstream"',
        'password = { file = "opensearch.password" }',
    ),
    init_option="Deliver to this OpenSearch.",
)
