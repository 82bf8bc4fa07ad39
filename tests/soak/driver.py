"""Sends cases over raw connections, and checks each answer as it comes."""

import asyncio
import socket
import struct
from collections import Counter

from loadtest.service import HOST
from tests.soak.cases import Answer, HangUp, Timeline


class SoakError(Exception):
    pass


class Connection(asyncio.Protocol):
    """Carries one request at a time."""

    def __init__(self):
        self.loop = asyncio.get_running_loop()
        self.received = bytearray()
        self.awaited = None
        self.mid_answer = False

    def connection_made(self, transport):
        self.transport = transport

    def connection_lost(self, error):
        if self.awaited and not self.awaited.done():
            self.awaited.set_exception(
                SoakError(f"the connection ended without an answer: {error}")
            )

    def ask(self, request):
        if self.received or self.transport.is_closing():
            raise SoakError(f"gemmd closed the connection or sent too much: {self.received[:300]}")
        self.awaited = self.loop.create_future()
        self.transport.write(request)
        return self.awaited

    def data_received(self, data):
        self.received += data
        head_end = self.received.find(b"\r\n\r\n")
        if head_end < 0 or not self.awaited or self.awaited.done():
            return
        head = Answer(int(self.received[9:12]), bytes(self.received[:head_end]), b"")
        end = head_end + 4 + int(head.header("Content-Length"))
        if len(self.received) >= end or self.mid_answer:
            body = bytes(self.received[head_end + 4 : end])
            del self.received[:end]
            self.awaited.set_result(Answer(head.status, head.head, body))


class Driver:
    def __init__(self, port):
        self.port = port
        self.counts = Counter()
        self.overlaps = 0  # answers to requests that were open during a change of what they use

    async def connect(self):
        loop = asyncio.get_running_loop()
        return (await loop.create_connection(Connection, HOST, self.port))[1]

    async def check(self, connection, case):
        timeline = case.timeline
        first = timeline and timeline.done
        try:
            answer = await connection.ask(case.request)
            observed = case.observe(answer)
        except Exception as error:
            raise SoakError(f"{case.name}: {case.request[:400]}\n{error!r}") from error
        right = [case.expected, case.also_right] if case.also_right else [case.expected]
        if timeline:
            states = range(first, timeline.begun + 1)
            right = [case.expected[state % len(case.expected)] for state in states]
            self.overlaps += len(states) > 1
        if observed not in right:
            raise SoakError(
                f"{case.name}: {case.request[:400]}\n"
                f"got {answer.status} {answer.body[:600]}\nbut expected one of {str(right)[:600]}"
            )
        self.counts[case.name] += 1

    async def advance(self, connection, timeline):
        timeline.begun += 1
        for change in timeline.changes[timeline.begun % len(timeline.changes)]:
            await self.check(connection, change)
        timeline.done += 1

    async def hang_up(self, case):
        connection = await self.connect()
        if case.reset:
            linger = (socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            connection.transport.get_extra_info("socket").setsockopt(*linger)
        if case.mid_answer:
            connection.mid_answer = True
            await connection.ask(case.request)
        else:
            connection.transport.write(case.request)
        connection.transport.close()
        self.counts[case.name] += 1

    async def work(self, schedule):
        """Takes from `schedule`, which others share, until it is used up."""
        connection = await self.connect()
        try:
            for item in schedule:
                if isinstance(item, HangUp):
                    await self.hang_up(item)
                elif not isinstance(item, Timeline):
                    await self.check(connection, item)
                elif item.begun == item.done:
                    await self.advance(connection, item)
        finally:
            connection.transport.close()

    def run(self, schedule, connections, seconds):
        async def run_all():
            shared = iter(schedule)
            async with asyncio.timeout(seconds):
                await asyncio.gather(*(self.work(shared) for _ in range(connections)))

        asyncio.run(run_all())
