"""A real `poolstream serve`."""

from urllib.parse import quote

from tests.helpers import PROGRAM
from tests.services.process import Process, free_port, listens, web


class Server(Process):
    def __init__(self, config, folder, command=("serve",), env=None):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__([PROGRAM, *command, config, "--listen", self.port], folder / f"serve-{self.port}.log", env)

    def ready(self):
        return listens(self.port)

    def get(self, path, **options):
        return web.get(self.url + path, timeout=120, **options)

    def data(self, path, name="", **query):
        response = self.get(f"/api{path}{quote(name, safe='')}", params=query)
        assert response.status_code == 200, response.text
        return response.json()
