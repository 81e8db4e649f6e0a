"""`raddle doctor`, and the cluster file that it measures."""

import json
import os
import re

from harness import raddle, refusal
from harness.command import attempt
from harness.transformer_graph import Transformer

GPT = Transformer(layers=2, hidden=64, heads=4, kv_heads=4, ffn=256, gated_mlp=False, vocab=131)


def test_it_describes_the_machine():
    found = dict(line.split(maxsplit=1) for line in raddle("doctor").splitlines())
    assert 1 <= int(found["cores"].split()[0]) <= len(os.sched_getaffinity(0))
    assert os.access(found["compiler"], os.X_OK)
    assert found["CPU"] and re.match(r"[\d.]+ [MGT]iB", found["memory"])


def test_a_calibrated_file_describes_a_cluster(tmp_path):
    cluster, scratch = tmp_path / "here.yaml", tmp_path / "scratch"
    scratch.mkdir()
    flags = ["--devices=2", "--threads=1", "--seconds=0", "-o", cluster]
    result = attempt("doctor", "--calibrate", *flags, env=os.environ | {"TMPDIR": str(scratch)})
    assert result.returncode == 0, result.stderr
    assert not any(scratch.iterdir())

    model = [GPT.write(tmp_path / "gpt.onnx"), *GPT.training_flags(4, 32), "--parallel=tp=2", "--json"]
    measured, preset = (json.loads(raddle("plan", *model, "--cluster", name)) for name in (cluster, "cpu:2"))
    assert measured["cluster"] == "cpu:2"
    for part in ("compute", "communication", "optimizer"):
        assert 0 < measured["seconds"][part] != preset["seconds"][part]


def test_a_failed_calibration_keeps_the_old_file(tmp_path):
    cluster = tmp_path / "here.yaml"
    cluster.write_text("earlier")
    assert "abacus" in refusal("doctor", "--calibrate", "--cpu=abacus", "-o", cluster)
    assert cluster.read_text() == "earlier"
    assert attempt("doctor", "-o", cluster).returncode == 2
