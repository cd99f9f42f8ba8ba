"""A replica's figures, for Prometheus. No label holds anything that a user has chosen."""

from collections.abc import Iterator

from aiohttp import web
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from unabridged.engine.totals import Totals
from unabridged.proxy.limits import Shares
from unabridged.proxy.tokens import Users


class Metrics(Collector):
    def __init__(self, totals: Totals, shares: Shares, users: Users) -> None:
        self._totals, self._shares, self._users = totals, shares, users
        registry = self._registry = CollectorRegistry()
        self.requests = Counter(
            "unabridged_requests", "Requests answered.", ("route", "status"), registry=registry
        )
        self.warnings = Counter(
            "unabridged_warnings", "Requests that went on despite a fault.", registry=registry
        )
        self.preparing = Histogram(
            "unabridged_prepare_seconds", "What a request waited for its view.", registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        totals, shares, users = self._totals, self._shares, self._users
        for name, meaning, value in (
            ("turns", "Turns that had a reply.", totals.requests),
            ("host_tokens", "Their tokens, as the hosts sent them.", totals.host_tokens),
            ("sent_tokens", "Their tokens, as they went upstream.", totals.tokens),
        ):
            yield CounterMetricFamily(f"unabridged_{name}", meaning, value)
        for name, meaning, value in (
            ("requests_in_flight", "Requests being served.", shares.requests),
            ("body_bytes", "The size of their bodies.", shares.bytes),
            ("database_up", "1 if the database last answered.", int(users.is_current)),
        ):
            yield GaugeMetricFamily(f"unabridged_{name}", meaning, value)

    def page(self) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_LATEST}
        return web.Response(body=generate_latest(self._registry), headers=headers)
