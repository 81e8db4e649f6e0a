"""Checks the plans beside this script against PyTorch, sanitizes the small ones and times the large ones.

It needs CUDA 13, PyTorch, transformers and safetensors, but no network and nothing outside its folder.
"""

import argparse
import importlib.util
import json
import multiprocessing
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import bfloat16, float32, nn, randn
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from cases import CASES, Case, Tensors, cast

FOLDER = Path(__file__).resolve().parent
RADDLE = FOLDER / "bin" / "raddle"
NEW_TOKENS = 20
F32_TOLERANCE = 1e-4
TIMED_RUNS = 20


class Failure(Exception):
    """Needs no traceback, and leaves PyTorch's state sound."""


def execute(*command: object) -> str:
    """What a command that must succeed printed. It finds NVIDIA's libraries where PyTorch's wheels put them."""
    wheels = importlib.util.find_spec("nvidia")
    roots = wheels.submodule_search_locations if wheels else []
    folders = [str(folder) for root in roots for folder in sorted(Path(root).glob("*/lib"))]
    search = os.pathsep.join(filter(None, [*folders, os.environ.get("LD_LIBRARY_PATH")]))
    environment = {**os.environ, "LD_LIBRARY_PATH": search}
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Failure(f"exit status {done.returncode}\n{done.stderr[-2000:]}{done.stdout[:2000]}".strip())
    return done.stdout


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """The largest difference as a share of the largest expected value; infinite if anything is not finite."""
    error = (actual.float() - expected).abs().max() / expected.abs().max()
    return error.nan_to_num(torch.inf, torch.inf).item()


def outputs_of(module: Callable, inputs: Tensors) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(module(**inputs)) if leaf is not None]


def median_seconds(function: Callable[[], object], device: str) -> float:
    """By the GPU's clock. The calls queue up, so Python's own time is hidden wherever the GPU is the slower."""
    for _ in range(3):
        function()
    events = [torch.cuda.Event(enable_timing=True) if device == "cuda" else HostEvent() for _ in range(TIMED_RUNS + 1)]
    for event in events:
        function()
        event.record()
    events[-1].synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in zip(events, events[1:], strict=False)) / 1000


class HostEvent:
    """A CUDA event's interface, for rehearsals."""

    def record(self) -> None:
        self.milliseconds = time.perf_counter() * 1000

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end: "HostEvent") -> float:
        return end.milliseconds - self.milliseconds


@dataclass
class Trial:
    """One plan, and its files. `check` writes those, and each stage returns fields for the report."""

    name: str
    scratch: Path

    @property
    def case(self) -> Case:
        return CASES[self.name]

    @property
    def plan(self) -> Path:
        return FOLDER / "plans" / f"{self.name}.plan"

    @cached_property
    def info(self) -> dict:
        return json.loads(execute(RADDLE, "inspect", self.plan, "--json"))

    @property
    def device(self) -> str:
        return "cpu" if self.info["target"] == "cuda-emulated" else "cuda"

    def file(self, role: str) -> Path:
        return self.scratch / f"{self.name}.{role}"

    def command(self, subcommand: str, *flags: object) -> list[object]:
        weights = ["--weights", self.file("weights")] if self.info["weightless"] else []
        source = "--data" if subcommand == "train" else "--input"
        return [RADDLE, subcommand, self.plan, source, self.file("inputs"), *weights, *flags]

    def build(self) -> tuple[nn.Module, list[Tensors]]:
        """Initial weights hide faults: norms are all ones, biases are zero and attention is nearly uniform."""
        torch.manual_seed(0)
        with torch.device(self.device):
            module, examples = self.case.model(dtype=self.case.dtype).eval(), self.case.examples()
        for weight in module.parameters():
            if weight.dim() > 1:
                weight.normal_(0, (weight.shape[-1] if weight.dim() == 3 else weight[0].numel()) ** -0.5)
            else:
                weight.add_(torch.randn_like(weight), alpha=0.1)
        for layer in module.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.running_mean.normal_(0, 0.3)
                layer.running_var.uniform_(0.5, 2)
        return module.to(self.device), examples

    def run(self, inputs: Tensors) -> list[torch.Tensor]:
        save_file(inputs, self.file("inputs"))
        execute(*self.command("run", "--output", self.file("outputs")))
        outputs = load_file(self.file("outputs"), device=self.device)
        self.file("outputs").unlink()
        return [outputs[port["name"]] for port in self.info["outputs"]]

    def check(self) -> dict:
        module, examples = self.build()
        weights = dict([*module.named_parameters(), *module.named_buffers()])
        save_file({name: weight.contiguous() for name, weight in weights.items()}, self.file("weights"))
        if self.case.trains:
            return self.check_gradients(module, examples[0])
        if self.case.generates:
            return self.check_tokens(module, examples[0])
        pairs = []
        for inputs in examples:
            pairs += zip(self.run(inputs), outputs_of(module, inputs), strict=True)
        moved = [*weights.values(), *examples[0].values(), *(theirs for _, theirs in pairs)]
        moved_bytes = sum(tensor.nbytes for tensor in moved)

        module.float()
        exact = [output for inputs in examples for output in outputs_of(module, cast(inputs, float32))]
        errors = []
        for (ours, theirs), expected in zip(pairs, exact, strict=True):
            if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
                raise Failure(f"an output is {ours.dtype} {ours.shape}, not {theirs.dtype} {theirs.shape}")
            limit = F32_TOLERANCE if self.case.dtype == float32 else 2 * relative_error(theirs, expected)
            error = relative_error(ours, expected)
            if not error <= limit < torch.inf:
                raise Failure(f"an output {list(ours.shape)} is off by {error:.1e}, and the limit is {limit:.1e}")
            errors.append((error, limit))
        if self.case.memory_bound and self.info["launches"] != 1:
            raise Failure(f"the results are right, but they take {self.info['launches']} launches instead of 1")
        error, limit = max(errors)
        return {"error": error, "error_limit": limit} | ({"moved_bytes": moved_bytes} if self.case.memory_bound else {})

    def check_gradients(self, module: nn.Module, inputs: Tensors) -> dict:
        """One step of SGD at a rate of 1 subtracts each gradient from its weight."""
        labels = torch.randint_like(inputs["input_ids"], module.config.vocab_size)
        save_file({**inputs, "labels": labels}, self.file("inputs"))
        execute(*self.command("train", "--steps", 1, "--lr", 1, "--checkpoint", self.file("run")))
        execute(RADDLE, "checkpoint", "export", self.file("run"), "-o", self.file("outputs"))
        after = load_file(self.file("outputs"), device=self.device)
        ours = torch.cat([(weight - after[name]).flatten() for name, weight in module.named_parameters()])

        def gradients(in_bf16: bool) -> torch.Tensor:
            with torch.enable_grad():
                with torch.autocast(self.device, bfloat16, enabled=in_bf16):
                    loss = functional.cross_entropy(module(**inputs).logits.float().flatten(0, 1), labels.flatten())
                return torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(module.parameters()))])

        exact = gradients(False)
        limit = 2 * relative_error(gradients(True), exact) if "bf16" in self.case.flags else F32_TOLERANCE
        error = relative_error(ours, exact)
        if not error <= limit < torch.inf:
            raise Failure(f"the gradients are off by {error:.1e}, and the limit is {limit:.1e}")
        return {"error": error, "error_limit": limit}

    def check_tokens(self, module: nn.Module, inputs: Tensors) -> dict:
        """An error in two logits may swap them. Rounding to int8 is about as coarse as rounding to bf16."""
        save_file(inputs, self.file("inputs"))
        execute(*self.command("generate", "--output", self.file("outputs"), "--max-new-tokens", NEW_TOKENS))
        new = load_file(self.file("outputs"), device=self.device)["output_ids"]
        whole = {"input_ids": torch.cat([inputs["input_ids"], new[:, :-1]], 1)}
        theirs, exact = (
            outputs_of(module.to(dtype), whole)[0][:, -NEW_TOKENS:] for dtype in (self.case.dtype, float32)
        )
        limit = F32_TOLERANCE if self.case.dtype == float32 else 4 * relative_error(theirs, exact)
        error = relative_error(exact.gather(-1, new[..., None]), exact.amax(-1, keepdim=True))
        if not error <= limit < torch.inf:
            raise Failure(f"a token's logit is {error:.1e} below the best, and the limit is {limit:.1e}")
        return {"error": error, "error_limit": limit}

    def sanitize(self, tool: str, seconds: float) -> dict:
        program = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
        # Raddle checks each call's result itself, and NVIDIA's libraries make some that are meant to fail.
        flags = ["--tool", tool, "--error-exitcode", 9, "--report-api-errors", "no", "--target-processes", "all"]
        if tool == "racecheck":  # It is slow on the libraries' kernels, whose races are not ours to find.
            execute(RADDLE, "inspect", self.plan, "--extract", self.file("code"))
            for entry in re.findall(r"\.entry\s+([\w$]+)", (self.file("code") / "kernels.ptx").read_text()):
                flags += ["--kernel-name", f"kne={entry}"]
        work = ("train", "--steps", 1) if self.case.trains else ("run", "--output", self.file(tool))
        if self.case.generates:
            work = ("generate", *work[1:], "--max-new-tokens", 3)
        command = self.command(*work)
        execute("timeout", "--verbose", "--signal=KILL", f"{seconds:.1f}", program, *flags, *command)
        return {tool: "clean"}

    def time_raddle(self) -> dict:
        runs = TIMED_RUNS if self.device == "cuda" else 1
        report = json.loads(execute(*self.command("bench", "--runs", runs, "--json")))
        return {"raddle_seconds": report["median_device_seconds"], "library_fallbacks": report["library_fallbacks"]}

    def time_eager(self) -> dict:
        module, (inputs, *_) = self.build()
        return {"eager_seconds": median_seconds(lambda: module(**inputs), self.device)}

    def time_copy(self) -> dict:
        source = randn(2**27 if self.device == "cuda" else 2**10, device=self.device)
        target = torch.empty_like(source)
        return {"copy_bytes_per_second": 2 * source.nbytes / median_seconds(lambda: target.copy_(source), self.device)}

    def time_compiled(self) -> dict:
        module, (inputs, *_) = self.build()
        torch.compiler.reset()
        compiled = torch.compile(module, dynamic=False, backend="inductor" if self.device == "cuda" else "eager")
        return {"compiled_seconds": median_seconds(lambda: compiled(**inputs), self.device)}


# ---------------------------------------------------------------------------------------------------------------------
# Deadlines


def serve(connection) -> None:
    os.setsid()  # So that it can be ended together with all that it has started.
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    with suppress(EOFError):
        while True:
            job = connection.recv()
            try:
                connection.send(job())
            except Failure as failure:
                connection.send(failure)
            except Exception:
                connection.send(RuntimeError(traceback.format_exc(-6)))
            torch.cuda.empty_cache()  # The plans run in other processes, and need the memory.


class Worker:
    """Runs jobs in a process that is replaced if it hangs, dies or raises, since a CUDA error is there to stay."""

    process = None

    def __call__(self, job: Callable[[], dict], seconds: float) -> dict:
        if not self.process:
            context = multiprocessing.get_context("spawn")
            self.connection, other_end = context.Pipe()
            self.process = context.Process(target=serve, args=(other_end,))
            self.process.start()
            other_end.close()
        try:
            self.connection.send(job)
            reply = self.connection.recv() if self.connection.poll(seconds) else TimeoutError(f"took {seconds:.0f} s")
        except (EOFError, OSError):
            reply = RuntimeError("the process that runs PyTorch died")
        if isinstance(reply, dict):
            return reply
        if not isinstance(reply, Failure):
            self.stop()
        raise Failure(str(reply))

    def stop(self) -> None:
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.process.join(5)
        self.process = None


def run_stages(trials: list[Trial], results: dict[str, dict], budget_seconds: float, worker: Worker) -> None:
    """Each stage must end by its share of the budget, so that one which is early leaves its time to the next."""
    start = time.monotonic()

    def attempt(trial: Trial, stage: str, job: Callable[[float], dict], end_share: float) -> None:
        result = results[trial.name]
        # No one job may take all of its stage's time.
        seconds = min(start + end_share * budget_seconds - time.monotonic(), budget_seconds / 5)
        try:
            if seconds < 1:
                raise Failure("no time was left; run this plan alone")
            result.update(job(seconds))
        except Failure as failure:
            result["failures"][stage] = str(failure)
        outcome = f"FAILED: {result['failures'][stage]}" if stage in result["failures"] else "done"
        print(f"[{time.monotonic() - start:3.0f} s] {trial.name}: {stage} {outcome}", file=sys.stderr, flush=True)

    for trial in trials:
        attempt(trial, "check", partial(worker, trial.check), 0.5)
    # A plan that gave wrong numbers is still worth sanitizing.
    trials = [trial for trial in trials if trial.file("inputs").exists()]
    with ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) // 2, 1)) as pool:
        jobs = [
            pool.submit(attempt, trial, tool, partial(trial.sanitize, tool), 0.62)
            for tool in ("memcheck", "racecheck")
            for trial in trials
            if trial.device == "cuda" and not trial.case.large
        ]
    for job in jobs:
        job.result()

    timed = [trial for trial in trials if (trial.case.large if trial.device == "cuda" else trial.case.rehearsed)]
    for trial in timed:
        attempt(trial, "raddle", partial(worker, trial.time_raddle), 0.78)
        attempt(trial, "eager", partial(worker, trial.time_eager), 0.78)
        if trial.case.memory_bound:
            attempt(trial, "copy", partial(worker, trial.time_copy), 0.78)
    for trial in timed:
        attempt(trial, "compiled", partial(worker, trial.time_compiled), 1)


# ---------------------------------------------------------------------------------------------------------------------
# The report

# Each field that comes from a clock, with its heading and how it is shown.
FIGURES = {
    "raddle_seconds": ("Raddle ms", lambda seconds: f"{seconds * 1000:.3f}"),
    "eager_seconds": ("eager ms", lambda seconds: f"{seconds * 1000:.3f}"),
    "compiled_seconds": ("compile ms", lambda seconds: f"{seconds * 1000:.3f}"),
    "speedup_over_compiled": ("speed-up", "{:.2f}x".format),
    "copy_bytes_per_second": ("copy GB/s", lambda rate: f"{rate / 1e9:.0f}"),
    "share_of_copy": ("of copy", "{:.0%}".format),
}


def add_ratios(result: dict) -> None:
    if seconds := result.get("raddle_seconds"):
        if "compiled_seconds" in result:
            result["speedup_over_compiled"] = result["compiled_seconds"] / seconds
        if "moved_bytes" in result and "copy_bytes_per_second" in result:
            result["share_of_copy"] = result["moved_bytes"] / seconds / result["copy_bytes_per_second"]


def format_row(name: str, result: dict, on_gpu: bool) -> list[str]:
    failed = f"FAILED {', '.join(result['failures'])}" if result["failures"] else ""
    errors = [f"{result[field]:.1e}" if field in result else "" for field in ("error", "error_limit")]
    figures = [show(result[field]) if field in result else "" for field, (_, show) in FIGURES.items()]
    notes = [result.get("skipped"), CASES[name].note]
    if fallbacks := result.get("library_fallbacks"):
        notes.append(f"fell back: {', '.join(fallbacks)}")
    return [
        name,
        failed or ("skipped" if "skipped" in result else "ok"),
        *errors,
        "clean" if "memcheck" in result and "racecheck" in result else "",
        *(figures if on_gpu else ["ran" if figure else "" for figure in figures]),
        "; ".join(filter(None, notes)),
    ]


def report(results: dict[str, dict], gpu: str | None, path: Path) -> None:
    """Without a GPU, neither the table nor the file has any figure from a clock."""
    rows = [["plan", "result", "error", "limit", "sanitizer", *(heading for heading, _ in FIGURES.values()), "notes"]]
    for name, result in results.items():
        add_ratios(result)
        rows.append(format_row(name, result, gpu is not None))
        if not gpu:
            result["rehearsed"] = [field for field in FIGURES if result.pop(field, None) is not None]
    print(f"{gpu or 'Emulated on the CPU, so nothing was measured'}; PyTorch {torch.__version__}")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip(), flush=True)
    path.write_text(json.dumps({"gpu": gpu, "torch": torch.__version__, "plans": results}, indent=2) + "\n")


def scratch_root() -> str | None:
    """Memory, if there is room for every large plan's weights and inputs."""
    with suppress(OSError):
        if shutil.disk_usage("/dev/shm").free > 16 * 2**30 and os.access("/dev/shm", os.W_OK):
            return "/dev/shm"
    return None


def main() -> None:
    bundled = [name for name in CASES if (FOLDER / "plans" / f"{name}.plan").exists()]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all of: {', '.join(bundled)}")
    parser.add_argument("--json", type=Path, default=Path("results.json"), help="the file for the results")
    parser.add_argument("--minutes", type=float, default=7.25, help="the time that the stages share")
    options = parser.parse_args()
    if not bundled:
        parser.error("no plans are beside this script; run the copy that `./dev gpu-bundle` writes")
    if unknown := set(options.names) - set(bundled):
        parser.error(f"this bundle has no {', '.join(sorted(unknown))}; it has {', '.join(bundled)}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the scratch folder is removed.
    results = {name: {"failures": {}} for name in options.names or bundled}
    with tempfile.TemporaryDirectory(dir=scratch_root()) as scratch:
        trials, gpu, gpus = [], None, torch.cuda.device_count()
        for name, result in results.items():
            trial = Trial(name, Path(scratch))
            try:
                devices = trial.info["devices"]
            except (Failure, OSError) as failure:
                result["failures"]["inspect"] = str(failure)
                print(f"{name}: inspect FAILED: {failure}", file=sys.stderr)
                continue
            if trial.device == "cuda" and not torch.cuda.is_available():
                sys.exit(f"{name} is for {trial.info['target']}, but PyTorch finds no GPU")
            if trial.device == "cuda":
                gpu = torch.cuda.get_device_name()
            if trial.device == "cuda" and devices > gpus:
                result["skipped"] = f"needs {devices} GPUs, and this machine has {gpus}"
            else:
                trials.append(trial)
        worker = Worker()
        try:
            run_stages(trials, results, options.minutes * 60, worker)
        finally:
            worker.stop()
    report(results, gpu, options.json)
    sys.exit(any(result["failures"] for result in results.values()))


if __name__ == "__main__":
    main()
