"""The installed packages work by themselves, from wherever they are moved to."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import load_file

from harness import assert_close, export, onnx_model, save
from harness.training import events

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(shutil.which("raddle")).parents[1]
RUNTIME_BUDGET_BYTES = 15e6
SYSTEM = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")
CMAKE = ["-GNinja", "-DCMAKE_C_COMPILER=clang", "-DCMAKE_CXX_COMPILER=clang++"]


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, f"{command[0]} exited with {result.returncode}:\n{result.stdout}{result.stderr}"
    return result.stdout


def call_alone(*command):
    """With nothing of the project's environment."""
    return call(*command, env={"PATH": "/usr/bin:/bin"})


@pytest.fixture(scope="module")
def packages():
    """Their folders, which pytest would otherwise keep."""
    with tempfile.TemporaryDirectory() as scratch:
        moved = {}
        for name, components in {"runtime": ["runtime"], "compiler": ["compiler", "plugins"]}.items():
            for component in components:
                call("cmake", "--install", BUILD, "--component", component, "--prefix", f"{scratch}/first")
            moved[name] = Path(scratch, "first").rename(Path(scratch, f"{name} déplacé"))
        yield moved


def test_the_runtime_is_small(packages):
    files = [path for path in packages["runtime"].rglob("*") if path.is_file() and not path.is_symlink()]
    assert sum(file.stat().st_size for file in files) < RUNTIME_BUDGET_BYTES


@pytest.mark.parametrize("name", ["runtime", "compiler"])
def test_every_library_comes_from_the_package_or_the_system(name, packages):
    home = packages[name]
    for file in [*home.glob("bin/*"), *home.glob("lib/*.so")]:
        for line in call_alone("ldd", file).splitlines():
            if "=>" in line:
                assert line.split("=> ")[1].startswith((str(home), *SYSTEM)), f"{file.name}: {line}"


class Regression(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(9, 14), torch.nn.Tanh(), torch.nn.Linear(14, 1))

    def forward(self, x):
        return {"loss": self.layers(x).square().mean()}


def test_the_runtime_runs_and_trains_what_the_compiler_made(packages, tmp_path):
    compiler, runtime = (packages[name] / "bin/raddle" for name in ("compiler", "runtime"))
    module, inputs = Regression(), {"x": torch.randn(6, 9)}
    model, rows, plan = export(module, [inputs], tmp_path), save(inputs, tmp_path / "rows"), tmp_path / "plan"
    call_alone(compiler, "translate", model, "-o", plan, "--parallel=tp=2")
    call_alone(runtime, "run", plan, "--input", rows, "--output", tmp_path / "out")
    assert_close(load_file(tmp_path / "out")["loss"], module(**inputs)["loss"].detach())

    call_alone(compiler, "translate", model, "-o", plan, "--mode=train", "--optimizer=sgd", "--parallel=dp=2")
    files = ["--data", rows, "--log", tmp_path / "log", "--checkpoint", tmp_path / "run"]
    call_alone(runtime, "train", plan, *files, "--steps=2", "--lr=0.1")
    module(**inputs)["loss"].backward()
    torch.optim.SGD(module.parameters(), lr=0.1).step()
    assert events(tmp_path / "log", "step")[1]["loss"] == pytest.approx(module(**inputs)["loss"].item(), rel=1e-4)

    refused = subprocess.run([runtime, "translate", model, "-o", plan], capture_output=True, text=True)
    assert refused.returncode == 1 and "no compiler" in refused.stderr


PYTHON_JOB = """
import raddle, sys, torch
assert raddle.__file__.startswith(sys.prefix)
module, x = torch.nn.Linear(5, 3), torch.randn(4, 5)
raddle.translate(module, (x,), output="plan", devices=2)
(output,) = raddle.load("plan").run({"input": x.numpy()}).values()
torch.testing.assert_close(torch.as_tensor(output), module(x))
with torch.no_grad():
    torch.testing.assert_close(torch.compile(module, backend="raddle")(x), module(x))
"""


@pytest.mark.pip
def test_pip_installs_the_package_and_the_commands(tmp_path):
    home = tmp_path / "venv"
    call(sys.executable, "-m", "venv", "--system-site-packages", home)
    # Its clone goes where the compiler cache knows the sources by their relative paths.
    # What it stored there would list files that are gone afterwards.
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        command = [home / "bin/pip", "install", f"git+file://{ROOT}"]
        subprocess.run(
            command, env=os.environ | {"TMPDIR": scratch, "PYTHONPATH": "", "CCACHE_READONLY": "1"}, check=True
        )
    environment = {"PATH": f"{home}/bin:/usr/bin:/bin", "HOME": str(tmp_path)}
    call("python", "-c", PYTHON_JOB, env=environment, cwd=tmp_path)
    call("raddle", "inspect", "plan", "--verify", env=environment, cwd=tmp_path)
    assert "--port" in call("raddle", "serve", "--help", env=environment)


def write_model(path, bias):
    model = onnx_model("add (float[n, 300] x) => (float[n, 300] y) { y = Add(x, b) }", b=np.full(300, bias, "f"))
    (path.parent / "the #1 weights").unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=True, location="the #1 weights")


def test_a_cmake_project_translates_again_when_the_weights_change(packages, tmp_path):
    model, build = tmp_path / "my model.onnx", tmp_path / "build"
    write_model(model, 2.5)
    prefix = f"-DCMAKE_PREFIX_PATH={packages['compiler']}"
    call("cmake", "-S", ROOT / "examples/c", "-B", build, *CMAKE, prefix, f"-DMODEL={model}")
    assert "Translating" in call("ninja", "-C", build)
    assert "2.5" in call_alone(build / "raddle-c-example", build / "model.plan")
    assert "no work to do" in call("ninja", "-C", build)
    (tmp_path / "the #1 weights").write_bytes(np.full(300, 7.25, "f").tobytes())
    assert "Translating" in call("ninja", "-C", build)
    assert "7.25" in call_alone(build / "raddle-c-example", build / "model.plan")


def test_a_c_program_builds_against_the_runtime_alone(packages, tmp_path):
    write_model(tmp_path / "model.onnx", 2.5)
    call("raddle", "translate", tmp_path / "model.onnx", "-o", tmp_path / "plan")
    home = tmp_path / "home"  # pkg-config's output is split at spaces.
    home.symlink_to(packages["runtime"])
    (tmp_path / "CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.20)
        project(WithPkgConfig C)
        find_package(PkgConfig REQUIRED)
        pkg_check_modules(RADDLE REQUIRED IMPORTED_TARGET raddle)
        add_executable(raddle-c-example "{ROOT}/examples/c/RunPlan.c")
        target_link_libraries(raddle-c-example PkgConfig::RADDLE)
        """
    )
    for index, source in enumerate([ROOT / "examples/c", *([tmp_path] if shutil.which("pkg-config") else [])]):
        build = tmp_path / f"build{index}"
        call("cmake", "-S", source, "-B", build, *CMAKE, f"-DCMAKE_PREFIX_PATH={home}")
        call("ninja", "-C", build)
        assert "2.5" in call_alone(build / "raddle-c-example", tmp_path / "plan")


def test_the_example_pass_builds_outside_the_tree_and_passes_its_test(packages, tmp_path):
    call("cmake", "-S", ROOT / "examples/pass", "-B", tmp_path, *CMAKE, f"-DCMAKE_PREFIX_PATH={packages['compiler']}")
    assert "Passed: 1" in call("ninja", "-C", tmp_path, "check")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("tra", ["train", "translate"]), ("checkpoint ex", ["export"]), ("translate m.pt2 --par", ["--parallel"])],
)
def test_completion(typed, offered, packages):
    script = 'source "$0"; COMP_WORDS=(raddle $1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _raddle; echo ${COMPREPLY[*]}'
    home = packages["compiler"]
    environment = {"PATH": f"{home}/bin{os.pathsep}/usr/bin:/bin"}
    words = call("bash", "-c", script, home / "share/bash-completion/completions/raddle", typed, env=environment)
    assert sorted(words.split()) == offered
