"""Prometheus metrics. With several workers, each writes to a shared folder and any can report."""

import os
from functools import cache
from pathlib import Path

from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    generate_latest,
    multiprocess,
)

BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)

_REQUESTS = Histogram(
    "whyrec_request_seconds", "Time to answer.", ["method", "route", "status"], buckets=BUCKETS
)
_CACHE = Counter("whyrec_cache_lookups", "Look-ups of cached answers.", ["result"])
_FALLBACKS = Counter("whyrec_fallbacks", "Answers that were less than personal.", ["kind"])
CACHE_HITS, CACHE_MISSES = _CACHE.labels("hit"), _CACHE.labels("miss")
POPULAR, DEGRADED = _FALLBACKS.labels("popular"), _FALLBACKS.labels("degraded")
EVENTS = Counter("whyrec_feedback_events", "Acknowledged feedback events.")
STORE_ERRORS = Counter("whyrec_store_errors", "Calls that the live store failed.")
MODELS_REFUSED = Counter("whyrec_models_refused", "Versions that could not be loaded.")
STORE_UP = Gauge("whyrec_store_up", "1 while the live store answers.", multiprocess_mode="livemin")
MODEL = Gauge(
    "whyrec_model", "Workers that serve each version.", ["version"], multiprocess_mode="livesum"
)


@cache
def requests(method: str, route: str, status: int) -> Histogram:
    return _REQUESTS.labels(method, route, status)


def exposition() -> bytes:
    if not (folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR")):
        return generate_latest(REGISTRY)
    for path in Path(folder).glob("gauge_livesum_*.db"):
        try:
            os.kill(pid := int(path.stem.rpartition("_")[2]), 0)
        except ProcessLookupError:
            multiprocess.mark_process_dead(pid)  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
