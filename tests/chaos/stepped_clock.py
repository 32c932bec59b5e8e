"""poolstream with a wall clock that is off by the seconds in the file $CLOCK_OFFSET, which may change at any time."""

import os
import time

WIDTH = 12  # the number is padded to this, so that one write replaces it


def step_clock():
    file = os.open(os.environ["CLOCK_OFFSET"], os.O_RDONLY)  # kept open, as it may be starved of files later
    true_time = time.time
    time.time = lambda: true_time() + int(os.pread(file, WIDTH, 0))


def set_offset(path, seconds):
    path.touch()
    with path.open("r+") as file:
        file.write(str(seconds).rjust(WIDTH))


if __name__ == "__main__":
    step_clock()  # first, for the modules that keep a reference to the function
    from poolstream.cli.main import main

    main()
