"""poolstream with a worker that starts from nothing after a break. The comparison must then fail."""

from poolstream.cli.main import main
from poolstream.streams.engine import Engine

if __name__ == "__main__":
    Engine.rebuild = lambda self, key, parts: self.forget(key)
    main()
