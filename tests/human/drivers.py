"""Scripts in a person's place: at the other end of a pseudo-terminal, and at a virtual display."""

import fcntl
import os
import select
import struct
import subprocess
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

PATIENCE = 120


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.1)
    return result


def together(learn, person):
    """Run ``learn`` here, where signals and SDL belong, and ``person`` beside it."""
    with ThreadPoolExecutor(1) as pool:
        playing = pool.submit(person)
        try:
            return learn()
        finally:
            playing.result()


class PseudoTerminal:
    def __init__(self, rows=24, columns=80):
        self.master, self.slave = os.openpty()
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        self.unread = b""

    def expect(self, text):
        """:return: What was written since the last call, up to the end of ``text``."""
        while text.encode() not in self.unread:
            assert select.select([self.master], [], [], PATIENCE)[0], f"{text!r} is not in {self.unread[-500:]}"
            self.unread += os.read(self.master, 65536)
        before, found, self.unread = self.unread.partition(text.encode())
        return (before + found).decode(errors="replace")

    def press(self, keys):
        os.write(self.master, keys.encode())

    def wait_until_read(self):
        time.sleep(0.05)
        wait_for(lambda: not select.select([self.slave], [], [], 0)[0])

    def answer(self, key):
        """Wait for the next question, and press a key. :return: What the question showed."""
        shown = self.expect("The student proposes") + self.expect("end advice")
        self.press(key)
        return shown

    def hang_up(self):
        if self.master is not None:
            master, self.master = self.master, None
            os.close(master)

    def close(self):
        self.hang_up()
        os.close(self.slave)


class Desktop:
    def __init__(self, display):
        self.display = display

    def xdotool(self, *arguments):
        done = subprocess.run(["xdotool", *arguments], env={**os.environ, "DISPLAY": self.display}, capture_output=True)
        return done.stdout.decode().strip()

    def find(self, title):
        # By class, because a search by name does not find SDL's titles.
        windows = self.xdotool("search", "--onlyvisible", "--class", ".").split()
        return next((window for window in windows if title in self.xdotool("getwindowname", window)), None)

    def press(self, window, key):
        """As the keyboard does. With no window manager, nothing else gives a window the focus."""
        self.xdotool("windowfocus", "--sync", window, "key", key)

    def photograph(self, window):
        from PIL import ImageGrab

        place = dict(line.split("=") for line in self.xdotool("getwindowgeometry", "--shell", window).splitlines())
        left, top, width, height = (int(place[name]) for name in ("X", "Y", "WIDTH", "HEIGHT"))
        return ImageGrab.grab((left, top, left + width, top + height), xdisplay=self.display)


@contextmanager
def virtual_desktop():
    """Xvfb picks a free display and names it once it is ready."""
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x900x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield Desktop(f":{int(server.stdout.readline())}")
        finally:
            server.terminate()
