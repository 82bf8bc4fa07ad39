"""Seeded random histories get the answers of qdrant-client's local mode, on every store.

For a longer search, set HISTORY_SEEDS.
"""

import copy
import os
import random
import uuid
from contextlib import closing

import pytest
from numpy.testing import assert_allclose
from qdrant_client import QdrantClient
from qdrant_client import models as m

from tests.interop.searching import qdrant_of

IDS = [*range(70), 2**63, 2**64 - 1, *(str(uuid.UUID(int=n * 7**40)) for n in range(1, 30))]
WORDS = ["red", "Red", "", "a b", 'say "hi"', "é\n\\", "\U0001f600", "1", "\0"]
INTEGERS = [-3, 0, 1, 2, 7, 2**53 + 1]
SCALARS = [*WORDS, *INTEGERS, -0.0, 1.0, 2.5, 1e300, True, False, None]
KEYS = ["a", "a", "b", "c", "a.b", "b.a", "a[]", "a[].b", "b[0]", "c[1].a", '"d.e"', "none"]
STEPS = 60


class History(random.Random):
    def some(self, make, most, least=0):
        return [make() for _ in range(self.randint(least, most))]

    def maybe(self, make):
        return make() if self.random() < 0.5 else None

    def value(self, depth):
        kind = self.random() if depth < 3 else 0
        if kind < 0.6:
            return self.choice(SCALARS)
        return self.some(lambda: self.value(depth + 1), 3) if kind < 0.8 else self.payload(depth)

    def payload(self, depth=0):
        names = self.sample(["a", "b", "c", "d.e"], self.randint(0, 4))
        return {name: self.value(depth + 1) for name in names}

    def condition(self, depth):
        key, pool = self.choice(KEYS), self.choice([WORDS, INTEGERS])
        values = self.sample(pool, self.randint(0, 4))
        limits = {
            name: self.choice([-3, 0, 1, 2.5, 7])
            for name in self.sample(["gt", "gte", "lt", "lte"], self.randint(1, 2))
        }
        return self.choice(
            [
                lambda: {"key": key, "match": {"value": self.choice([*pool, True, False])}},
                lambda: {"key": key, "match": {"any": values}},
                lambda: {"key": key, "match": {"except": values}},
                lambda: {"key": key, "range": limits},
                lambda: {"has_id": self.sample(IDS, self.randint(0, 40))},
                lambda: {"is_empty": {"key": key}},
                lambda: {"is_null": {"key": key}},
                lambda: self.clauses(depth + 1),
            ][: 8 if depth < 2 else 7]
        )()

    def clauses(self, depth):
        names = self.sample(["must", "should", "must_not"], self.choice([1, 1, 2]))
        return {name: self.some(lambda: self.condition(depth), 2) for name in names}

    def filter(self):
        return m.Filter(**self.clauses(0))


class Pair:
    """Makes each call of gemmd and of the local mode."""

    def __init__(self, seed):
        self.history = history = History(seed)
        self.local = QdrantClient(":memory:")
        self.writer = self.reader = None
        self.name, self.width = f"history {seed}", history.choice([3, 16, 37])
        self.using = history.choice([None, "", "dense"])
        self.distance = [m.Distance.COSINE, m.Distance.DOT, m.Distance.EUCLID][seed % 3]
        self.operation = 0

    def write(self, method, *arguments, **options):
        outcome = getattr(self.writer, method)(self.name, *copy.deepcopy(arguments), **options)
        self.operation = getattr(outcome, "operation_id", self.operation)
        getattr(self.local, method)(self.name, *arguments, **options)

    def read(self, method, *arguments, **options):
        clients = (self.reader, self.local)
        return [getattr(each, method)(self.name, *arguments, **options) for each in clients]

    def vector(self):
        return [self.history.gauss(0, 1) for _ in range(self.width)]

    def named(self, vectors):
        return vectors if self.using is None else {self.using: vectors}

    def create(self):
        parameters = m.VectorParams(size=self.width, distance=self.distance)
        self.write("create_collection", self.named(parameters))

    def upsert(self):
        ids = self.history.sample(IDS, self.history.randint(1, 30))
        vectors, payloads = [self.vector() for _ in ids], [self.history.payload() for _ in ids]
        points = [
            m.PointStruct(id=each, vector=self.named(vector), payload=payload)
            for each, vector, payload in zip(ids, vectors, payloads, strict=True)
        ]
        batch = m.Batch(ids=ids, vectors=self.named(vectors), payloads=payloads)
        self.write("upsert", self.history.choice([points, batch]))

    def edit(self):
        history = self.history
        present = [point.id for point in self.local.scroll(self.name, limit=len(IDS))[0]]
        chosen = history.sample(present, min(len(present), 5))
        points = history.choice([chosen, None]) or history.filter()
        key, keys = history.choice([None, None, "a", "a.b"]), history.sample(["a", "b.a", "c"], 2)
        history.choice(
            [
                lambda: self.write("delete", history.sample(IDS, 9)),
                lambda: self.write("delete", points),
                lambda: self.write("set_payload", history.payload(), points, key=key),
                lambda: self.write("set_payload", history.payload(), points),
                lambda: self.write("overwrite_payload", history.payload(), points),
                lambda: self.write("delete_payload", keys, points),
                lambda: self.write("clear_payload", chosen or points),
            ]
        )()

    def index(self):
        """The local mode has no indexes, and they change no answer."""
        key, kind = self.history.choice(KEYS), self.history.choice(["keyword", "integer", "float"])
        self.operation = self.writer.create_payload_index(self.name, key, kind).operation_id

    def shown(self):
        keys = self.history.sample(["a", "b.a", "c", "a[].b"], 2)
        payload = self.history.choice(
            [True, True, False, keys, m.PayloadSelectorExclude(exclude=keys)]
        )
        return {"with_payload": payload, "with_vector": self.history.random() < 0.3}

    def query(self):
        history, nearest = self.history, self.vector()
        mmr = m.Mmr(diversity=history.random(), candidates_limit=history.randint(1, 40))
        return m.QueryRequest(
            query=m.NearestQuery(nearest=nearest, mmr=mmr if history.random() < 0.2 else None),
            using=self.using,
            filter=history.maybe(history.filter),
            limit=history.choice([1, 5, 200]),
            offset=history.choice([0, 0, 3]),
            score_threshold=history.choice([None, None, 0.2, self.width**0.5]),
            **self.shown(),
        )

    def compare(self):
        history, shown = self.history, self.shown()
        shown["with_vectors"] = shown.pop("with_vector")
        queries, wanted = history.some(self.query, 3, least=1), history.filter()
        answers = self.read("query_batch_points", queries)
        for ours, theirs, query in zip(*answers, queries, strict=True):
            assert_same(ours.points, theirs.points, query)
        ours, theirs = self.read("count", wanted)
        assert ours == theirs, wanted
        ours, theirs = self.read("scroll", wanted, 20, offset=history.choice([None, *IDS]), **shown)
        assert_same(ours[0], theirs[0], (wanted, shown))
        assert ours[1] == theirs[1]
        assert_same(*self.read("retrieve", history.sample(IDS, 5), **shown), shown)

    def compare_all(self):
        ours, theirs = self.read("scroll", limit=len(IDS), with_vectors=True)
        assert_same(ours[0], theirs[0], "all")


def values_of(vector):
    return next(iter(vector.values())) if isinstance(vector, dict) else vector or []


def assert_same(ours, theirs, request):
    assert [point.id for point in ours] == [point.id for point in theirs], request
    for our, their in zip(ours, theirs, strict=True):
        assert (our.payload or {}) == (their.payload or {}), request
        assert getattr(our, "score", 0) == pytest.approx(getattr(their, "score", 0), abs=1e-4)
        assert_allclose(values_of(our.vector), values_of(their.vector), atol=1e-6)


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORY_SEEDS", "3"))))
def test_a_history(serve, store, seed):
    """With PostgreSQL, two replicas take turns to write and to read."""
    is_shared = store[0] == "--database"
    pair = Pair(seed + 1000 * is_shared)
    with closing(pair.local):
        with (
            serve(*store) as first,
            serve(*store if is_shared else ()) as second,
            qdrant_of(first) as one,
            qdrant_of(second) as other,
        ):
            replicas = [(first, one), (second, other)][: 1 + is_shared]
            pair.writer = one
            pair.create()
            for _ in range(STEPS):
                pair.writer = pair.history.choice(replicas)[1]
                pair.history.choices([pair.upsert, pair.edit, pair.index], [10, 10, 1])[0]()
                gemmd, pair.reader = pair.history.choice(replicas)
                exists = f"/collections/history%20{seed + 1000 * is_shared}/exists"
                gemmd.call("GET", f"{exists}?min_operation={pair.operation}")
                pair.compare()
            pair.compare_all()
        with serve(*store) as restarted, qdrant_of(restarted) as pair.reader:
            pair.compare_all()
            pair.compare()
