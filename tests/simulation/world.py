"""Actors that take turns on a virtual clock, so that a seed decides how they interleave."""

import heapq
import itertools
import os
import random
import resource
import threading
import time
from collections import Counter
from contextlib import contextmanager

_SLEEP, _MONOTONIC = time.sleep, time.monotonic
_HANG_SECONDS = 120


class Violation(AssertionError):
    """floeberg broke a promise."""


class Actor(threading.Thread):
    def __init__(self, world, name, work):
        super().__init__(name=name, daemon=True)
        self.world, self.work = world, work
        self.turn = threading.Semaphore(0)
        self.calm = 0
        """While this is above zero, the actor meets no fault."""
        self.limit = None
        """A resource limit and its value, which make this actor's storage fail."""

    def run(self):
        self.turn.acquire()
        try:
            self.work()
        except BaseException as error:
            self.world.failures.append(error)
        self.world.hand_over()


class World:
    """One thread runs at a time. It gives up its turn whenever it sleeps or calls the catalog."""

    def __init__(self, seed, faults):
        self.dice = random.Random(seed)
        self.faults, self.rate = faults, self.dice.choice([0.03, 0.1, 0.25])
        self.clock, self.process = 0.0, os.getpid()
        self.log, self.failures, self.injected = [], [], Counter()
        self._queue, self._order = [], itertools.count()
        self._finished = threading.Semaphore(0)
        self._usual = {
            kind: resource.getrlimit(kind)
            for kind in (resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE)
        }

    @property
    def actor(self):
        thread = threading.current_thread()
        return thread if isinstance(thread, Actor) and thread.world is self else None

    @property
    def is_child(self):
        return os.getpid() != self.process

    def install(self, patch):
        patch.setattr(time, "sleep", self.sleep)
        patch.setattr(time, "monotonic", self.monotonic)

    def run(self, works):
        """Run each function as an actor, and then every event that is still due."""
        actors = [Actor(self, name, work) for name, work in works.items()]
        for actor in actors:
            actor.start()
            self.after(self.dice.random() / 100, actor)
        self.hand_over()
        if not self._finished.acquire(timeout=_HANG_SECONDS):
            raise Violation("an actor hangs")
        for actor in actors:
            actor.join()
        if self.failures:
            raise self.failures[0]

    def after(self, seconds, event):
        """`event` is an actor to wake, or a function to call."""
        heapq.heappush(self._queue, (self.clock + seconds, next(self._order), event))

    def hand_over(self):
        while self._queue:
            self.clock, _, event = heapq.heappop(self._queue)
            if isinstance(event, Actor):
                event.turn.release()
                return
            try:
                with self.outside():
                    event()
            except Exception as error:
                # Raising it here would leave the other actors waiting for their turn.
                self.failures.append(error)
        self._finished.release()

    def sleep(self, seconds=0.0):
        """Let the others run. Most waits are short, and a few outlast whole operations."""
        if self.is_child:
            self.clock += seconds + 0.01
        elif actor := self.actor:
            with self.outside():
                self.after(
                    seconds + self.dice.random() * self.dice.choice([0.01] * 9 + [0.3]), actor
                )
                self.hand_over()
                actor.turn.acquire()
        else:
            _SLEEP(seconds)

    def monotonic(self):
        return self.clock if self.actor or self.is_child else _MONOTONIC()

    def fault(self, *kinds, boost=1):
        """Perhaps choose a fault, from those kinds that this run enables. Usually returns None."""
        possible = [kind for kind in kinds if kind in self.faults]
        actor = self.actor
        if not (possible and actor) or actor.calm or self.is_child:
            return None
        return self.dice.choice(possible) if self.dice.random() < self.rate * boost else None

    def inject(self, kind, detail=""):
        self.injected[kind] += 1
        self.note(f"FAULT {kind} {detail}")

    def note(self, text):
        self.log.append(f"{self.clock:8.3f} {threading.current_thread().name:10} {text}")

    def limit_storage(self, limit):
        self.actor.limit = limit
        self._apply(limit)

    @contextmanager
    def outside(self):
        """For code that stands for another machine, which the actor's faults do not reach."""
        actor = self.actor
        if actor is None:
            yield
            return
        limit, actor.limit = actor.limit, None
        actor.calm += 1
        if limit:
            self._apply(None)
        try:
            yield
        finally:
            actor.calm -= 1
            actor.limit = limit
            if limit:
                self._apply(limit)

    def _apply(self, limit):
        for kind, (soft, hard) in self._usual.items():
            resource.setrlimit(kind, (limit[1] if limit and limit[0] == kind else soft, hard))
