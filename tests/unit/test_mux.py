import contextlib
import os
import queue
import random
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import wait_until

from sandbox.guest import mux


class Link:
    def __init__(self):
        self.pipes = socket.socketpair()
        self.arrivals = queue.Queue()
        self.ends = [
            mux.Mux(pipe.fileno(), pipe.fileno(), {b"there": self.connect}, first=first)
            for first, pipe in enumerate(self.pipes)
        ]
        self.threads = [threading.Thread(target=end.serve, daemon=True) for end in self.ends]
        for thread in self.threads:
            thread.start()

    def connect(self):
        ours, theirs = socket.socketpair()
        self.arrivals.put(ours)
        return theirs

    def stream(self, side=0):
        near, carried = socket.socketpair()
        self.ends[side].carry(carried, b"there")
        far = self.arrivals.get(timeout=30)
        for end in (near, far):
            end.settimeout(30)
        return near, far

    def is_idle(self):
        return not any(end.streams for end in self.ends)


@pytest.fixture
def link():
    link = Link()
    yield link
    link.pipes[0].shutdown(socket.SHUT_RDWR)
    for thread in link.threads:
        thread.join()


def send(stream, data):
    stream.sendall(data)
    stream.shutdown(socket.SHUT_WR)


def receive(stream):
    return b"".join(iter(lambda: stream.recv(1 << 16), b""))


def test_streams_carry_bytes_both_ways_with_half_closes(link):
    chance = random.Random(1)
    sizes = [0, 1, mux.CHUNK, mux.WINDOW + 1, 3 << 20] * 2
    ends = [end for number in range(5) for end in link.stream(number % 2)]
    payloads = [chance.randbytes(size) for size in sizes]
    with ThreadPoolExecutor(2 * len(ends)) as pool:
        received = [pool.submit(receive, end) for end in ends]
        list(pool.map(send, ends, payloads))
        assert all(job.result() == payloads[n ^ 1] for n, job in enumerate(received))
    wait_until(link.is_idle)


def test_a_stream_that_nobody_reads_holds_up_only_its_writer(link):
    stuck, unread = link.stream()
    stuck.settimeout(0.5)
    with pytest.raises(TimeoutError):
        stuck.sendall(bytes(32 << 20))
    near, far = link.stream()
    send(near, b"past")
    assert receive(far) == b"past"
    unread.close()
    stuck.settimeout(30)
    with pytest.raises(ConnectionError):
        stuck.sendall(bytes(32 << 20))


def test_streams_end_with_the_link(link):
    near, far = link.stream()
    link.pipes[0].shutdown(socket.SHUT_RDWR)
    assert receive(near) == receive(far) == b""
    wait_until(link.is_idle)


frames = st.builds(
    lambda kind, number, data, size: mux.HEADER.pack(kind, number, size or len(data)) + data,
    st.integers(0, 5),
    st.integers(0, 3),
    st.sampled_from([b"", b"there", b"x", bytes(mux.CHUNK)]),
    st.sampled_from([0, 0, 0, 1, mux.WINDOW, 2**32 - 1]),
)


@settings(max_examples=150)
@given(st.lists(frames | st.binary(max_size=12), max_size=12))
def test_any_bytes_end_cleanly(pieces):
    def connect():
        far, near = socket.socketpair()
        far.close()
        return near

    with contextlib.ExitStack() as stack:
        source = stack.enter_context(tempfile.TemporaryFile())
        sink = stack.enter_context(open(os.devnull, "wb"))
        source.write(b"".join(pieces))
        source.seek(0)
        end = mux.Mux(source.fileno(), sink.fileno(), {b"there": connect}, first=0)
        end.serve()
        while end.streams:
            os.sched_yield()
        assert end.over
