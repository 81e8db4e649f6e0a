"""What /metrics reports. No label takes its value from a client."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from .._native import Engine

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 150, 600)
GAUGES = {
    "requests_running": "Completions that the engine is working on",
    "requests_waiting": "Completions that wait for the cache or for a place in a step",
    "cache_tokens": "The positions that the cache holds",
    "cache_tokens_in_use": "The positions that running completions hold",
}
COUNTERS = {
    "tokens_computed": "Positions that went through the model",
    "tokens_reused": "Positions of prompts that were found in the cache",
    "recoveries": "Times that a lost worker was replaced",
}


class EngineCollector(Collector):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def collect(self) -> Iterator[Metric]:
        info = self._engine.describe()
        for name, meaning in GAUGES.items():
            yield GaugeMetricFamily(f"raddle_{name}", meaning, getattr(info, name))
        for name, meaning in COUNTERS.items():
            yield CounterMetricFamily(f"raddle_{name}", meaning, getattr(info, name))


class Metrics:
    def __init__(self, engine: Engine) -> None:
        self.registry = registry = CollectorRegistry()
        registry.register(EngineCollector(engine))
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"raddle_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str) -> Histogram:
            return Histogram(f"raddle_{name}_seconds", meaning, buckets=SECONDS, registry=registry)

        self.responses = counter("http_responses", "Responses, by status code", "status")
        self.completions = counter("completions", "Completions, by why they ended", "reason")
        self.prompt_tokens = counter("prompt_tokens", "Tokens in the prompts of accepted completions")
        self.generated_tokens = counter("generated_tokens", "Tokens generated")
        self.first_token = histogram("first_token", "From a completion's submission to its first token")
        self.next_token = histogram("next_token", "From one token of a completion to the next")
        self.completion = histogram("completion", "From a completion's submission to its last token")
