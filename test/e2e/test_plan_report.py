"""Cluster files, and the page and the trace that `raddle plan` writes."""

import json
from html.parser import HTMLParser
from pathlib import Path

import pytest

from harness import Plan, raddle, refusal
from harness.jobs import Bigram
from harness.transformer_graph import Transformer

GPT = Transformer(layers=16, hidden=1024, heads=8, kv_heads=8, ffn=4096, gated_mlp=False, vocab=1000)
MARKUP = "<img src=x onerror=\"alert('&amp;')\">"


@pytest.fixture
def model(tmp_path) -> list[object]:
    return [GPT.write(tmp_path / f"{MARKUP}.onnx"), *GPT.training_flags(512, 256)]


def cluster_file(folder: Path, node_type: str, rest: str = "") -> Path:
    path = folder / "cluster.yaml"
    path.write_text(f"version: 1\nnode_types:\n  - {{{node_type}}}\n{rest}")
    return path


def step_seconds(*args: object) -> float:
    return json.loads(raddle("plan", *args, "--json"))["step_seconds"]


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes) -> None:
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data) -> None:
        self.texts.append(data)


def test_a_cluster_file_predicts_what_the_options_do(model, tmp_path):
    path = cluster_file(
        tmp_path,
        "preset: H100, nodes: 2, links: {between_nodes: {bandwidth: 10 Gb/s}}",
        "software: {attention: stored, overlap: none}",
    )
    common = [*model, "--parallel=dp=16", "--cluster"]
    from_file = step_seconds(*common, path, "--software=overlap=data")
    assert from_file == step_seconds(*common, "h100:16@10", "--software=attention=stored")
    assert from_file != step_seconds(*common, "h100:16@10") > step_seconds(*common, "h100:16")


def test_a_bad_cluster_file_is_refused_at_its_line(model, tmp_path):
    path = cluster_file(tmp_path, "preset: h100, node: 2")
    assert "cluster.yaml:3: 'node' is not a key here; did you mean 'nodes'?" in refusal(
        "plan", *model, "--cluster", path
    )


@pytest.mark.parametrize("parallel", ["dp=16,microbatches=1", "pp=16,microbatches=512"])
def test_the_page_stands_alone_and_names_stay_text(model, tmp_path, parallel):
    cluster = cluster_file(tmp_path, f"preset: h100, nodes: 2, name: {json.dumps(MARKUP)}")
    report = tmp_path / "report.html"
    raddle("plan", *model, "--cluster", cluster, "--parallel", parallel, "--report", report)
    page = Page(report)
    assert {"Timeline", "Memory", "Time breakdown", "Runners-up", "Scaling", f"{MARKUP}.onnx"} <= set(page.texts)
    assert {"rect", "circle"} <= page.tags
    assert not page.tags & {"script", "img", "link"}
    assert not page.attributes & {"src", "href", "onerror"}
    assert ("stage 15" in page.texts) == ("The end, closer" in page.texts) == parallel.startswith("pp")
    assert report.stat().st_size < 1_000_000


def test_goodput_follows_the_layouts_state_and_the_clusters_faults(model, tmp_path):
    def plan(rate: str, zero: int, *flags: object) -> str:
        cluster = cluster_file(
            tmp_path,
            f"preset: h100, nodes: 2, device: {{failure_rate: {rate}}}",
            "faults: {repair_time: 2 h, storage_bandwidth: 100 MB/s}",
        )
        return raddle("plan", *model, "--cluster", cluster, f"--parallel=dp=16,zero={zero}", *flags)

    report = tmp_path / "report.html"
    rare, sharded = (json.loads(plan(rate, 3, "--json")) for rate in ("1/year", "1/day"))
    replicated = json.loads(plan("1/day", 0, "--json", "--report", report))
    assert 0.5 < sharded["goodput"] < rare["goodput"] < 1
    assert f"{replicated['goodput']:.2%}" in Page(report).texts
    seldom, often, copied = (found["availability"] for found in (rare, sharded, replicated))
    assert seldom["spares"] == 0 < often["spares"]
    assert seldom["checkpoint_every"] > often["checkpoint_every"] > often["snapshot_every"] > 0
    assert copied["snapshot_every"] == 0 and "replica" in copied["levels"]
    assert (often["seconds_between_faults"], often["repair_seconds"]) == pytest.approx((86400 / 16, 7200))
    # A checkpoint holds each weight and its two moments once, however they are laid out.
    state_bytes = 1.5 * replicated["stages"][0]["bytes"]["optimizer"]
    assert [often["write_seconds"], copied["write_seconds"]] == pytest.approx([state_bytes / 100e6] * 2)

    assert json.loads(plan("0/year", 3, "--json"))["goodput"] == 1
    assert "failure_rate is not known" in plan("0/year", 3)


@pytest.mark.parametrize(("second", "mean"), [("3/day", 2 / 24), ("0/day", 0)])
def test_a_training_plan_states_how_often_its_devices_fail(second, mean, tmp_path):
    first, second = (
        f"preset: cpu, devices_per_node: 1, nodes: 1, device: {{failure_rate: {rate}}}" for rate in ("1/day", second)
    )
    cluster = cluster_file(tmp_path, first, f"  - {{{second}}}")
    plan = Plan(Bigram().translate(tmp_path / "m.plan", "sgd", "--cluster", cluster))
    assert plan.info["failures_per_hour"] == pytest.approx(mean)


def test_the_page_shows_the_limit_that_the_search_ignored(model, tmp_path):
    flags = ["--cluster=a100-40:1", "--parallel=microbatches=1", "--ignore-memory"]
    raddle("plan", *model, *flags, "--report", tmp_path / "report.html")
    assert any(text.endswith(" GiB / 40.0 GiB") for text in Page(tmp_path / "report.html").texts)


def test_the_trace_is_the_simulated_pipeline(model, tmp_path):
    trace = tmp_path / "trace.json"
    layout = ["--cluster=h100:8", "--parallel=pp=4,dp=2,microbatches=8,interleave=1"]
    seconds = step_seconds(*model, *layout, "--trace", trace)
    spans = [event for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X"]
    assert max(span["ts"] + span["dur"] for span in spans) == pytest.approx(seconds * 1e6, rel=1e-5)
    for microbatch in range(8):
        there, back = ([s for s in spans if s["name"] == f"{kind} {microbatch}"] for kind in ("forward", "backward"))
        path = there + back[::-1]
        assert len({span["pid"] for span in there}) == len(back) == 4
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-3 for a, b in zip(path, path[1:], strict=False))


def test_a_refusal_leaves_every_file_as_it_was(model, tmp_path):
    cluster, report = cluster_file(tmp_path, "preset: h100, devices: 1"), tmp_path / "report.html"
    report.write_text("earlier")
    mounts = tmp_path / "mounts.yaml"
    mounts.write_text("mounts: {/corpus: [here]}")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for trace, cause in [
        (tmp_path / "absent" / "trace.json", "no such file"),
        (model[0], "a file of the model"),
        (cluster, "the cluster file"),
        (mounts, "the mount file"),
        (report, "named twice"),
    ]:
        assert cause in refusal(
            "plan", *model, "--cluster", cluster, "--mounts", mounts, "--report", report, "--trace", trace
        )
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
