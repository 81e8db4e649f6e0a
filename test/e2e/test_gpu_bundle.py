"""Rehearses `./dev gpu-bundle` and its script on the emulator, from a folder that has been moved."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.cuda import needs_device

TESTS = Path(__file__).parents[1]
BUILD = Path(shutil.which("raddle")).parents[1]

pytestmark = needs_device


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    command = [TESTS / "gpu/bundle.py", "--target", "cuda-emulated", "--small", "--output", folder / "written"]
    subprocess.run([sys.executable, *command], env={**os.environ, "PYTHONPATH": str(TESTS / "e2e")}, check=True)
    return (folder / "written").rename(folder / "moved")


def run_script(bundle, tmp_path, *arguments, **environment):
    command = [sys.executable, bundle / "check.py", "--minutes", "60", *arguments]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (tmp_path / "results.json").exists(), done.stderr
    return done, json.loads((tmp_path / "results.json").read_text())


def test_every_small_plan_passes_and_no_time_is_reported(bundle, tmp_path):
    done, report = run_script(bundle, tmp_path, LD_DEBUG="files", LD_DEBUG_OUTPUT=str(tmp_path / "loads"))
    assert done.returncode == 0, done.stderr
    plans = report["plans"]
    assert plans.keys() == {plan.stem for plan in bundle.glob("plans/*")} >= {"llama-tp2", "t5", "embedding-small"}
    assert all(result["error"] <= result["error_limit"] for result in plans.values())

    assert {"raddle_seconds", "eager_seconds", "compiled_seconds"} <= set(plans["bert-bf16"]["rehearsed"])
    assert "copy_bytes_per_second" in plans["swiglu-small"]["rehearsed"]
    assert report["gpu"] is None and not [field for result in plans.values() for field in result if "second" in field]
    assert "nothing was measured" in done.stdout

    logs = [text for log in tmp_path.glob("loads.*") if f"{bundle}/bin/raddle" in (text := log.read_text())]
    loaded = {path for text in logs if "libtorch" not in text for path in re.findall(r"calling init: (\S+)", text)}
    assert any("libraddle-cuda-emulator" in path for path in loaded) and any("libucp" in path for path in loaded)
    assert not [path for path in loaded if path.startswith((sys.prefix, str(BUILD)))]


def test_the_script_goes_on_past_failures(bundle, tmp_path):
    broken = shutil.copytree(bundle, tmp_path / "broken")
    (broken / "plans/bert.plan").write_text("not a plan")
    script = (broken / "cases.py").read_text()
    (broken / "cases.py").write_text(script.replace("functional.silu(gate)", "functional.gelu(gate)"))

    done, report = run_script(broken, tmp_path, "bert", "swiglu-small", "embedding-small")
    failures = {name: result["failures"] for name, result in report["plans"].items()}
    assert done.returncode == 1 and done.stdout.count("FAILED") == 2
    assert "not a Raddle plan" in failures["bert"]["inspect"]
    assert "is off by" in failures["swiglu-small"]["check"]
    assert not failures["embedding-small"]
