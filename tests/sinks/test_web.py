import gc
import weakref

from poolstream.core.config_values import Tls
from poolstream.sinks import web


def test_a_request_is_freed_without_a_garbage_collection(opensearch):
    gc.disable()
    try:
        with web.client(opensearch.url, Tls(), 30, {}) as session:
            reply = web.request(session, "POST", f"{opensearch.url}/_analyze", b'{"text": "a"}', "application/json")
            assert reply.json()["tokens"][0]["token"] == "a"
            sent = weakref.ref(reply.request)
            del reply
            assert sent() is None
    finally:
        gc.enable()
