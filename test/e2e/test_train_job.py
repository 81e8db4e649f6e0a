"""`raddle train`: its settings against PyTorch's, its data, its evaluation, and how it stops."""

import json
import os
import pty
import re
import signal
import subprocess
from contextlib import suppress

import numpy as np
import pytest
import torch
from transformers import optimization

from harness import assert_close, assert_identical, attempt, export, refusal, save, translate
from harness.jobs import BATCH, LENGTH, VOCABULARY, Bigram, QuickJob, is_running, random_rows
from harness.waiting import DEADLINE_SECONDS, wait_until

LAYOUTS = ["dp=1", "dp=2"]


@pytest.fixture(scope="module")
def plans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plans")
    return {
        "sgd": Bigram().translate(folder / "sgd", "sgd"),
        "adamw": Bigram().translate(folder / "adamw", "adamw"),
        "dynamic": Bigram().translate(folder / "dynamic", "sgd", dynamic=True),
        **{name: Bigram(dropout=0.2).translate(folder / name, "adamw", "--parallel", name) for name in LAYOUTS},
    }


@pytest.fixture
def rows():
    torch.manual_seed(0)
    return random_rows(10)


@pytest.fixture
def job(plans, rows, tmp_path):
    """Makes a job on `rows`, as they are at the time."""

    def make(plan, name="job", data=None):
        return QuickJob(tmp_path / name, plans[plan], data or save(rows, tmp_path / f"{name}-rows.safetensors"))

    return make


def weights_of(module):
    return [tensor for _, tensor in sorted(module.state_dict().items())]


@pytest.mark.parametrize(
    "optimizer, flags, settings, schedule",
    [
        ("sgd", "", {}, optimization.get_constant_schedule),
        (
            "sgd",
            "--lr 0.5 --momentum 0.8 --dampening 0.3 --weight-decay 0.1 --warmup-steps 3",
            dict(lr=0.5, momentum=0.8, dampening=0.3, weight_decay=0.1),
            lambda optimizer: optimization.get_constant_schedule_with_warmup(optimizer, 3),
        ),
        (
            "sgd",
            "--lr 0.5 --momentum 0.9 --nesterov --clip-norm 1.2 --warmup-steps 2 --decay linear --decay-steps 8",
            dict(lr=0.5, momentum=0.9, nesterov=True),
            lambda optimizer: optimization.get_linear_schedule_with_warmup(optimizer, 2, 8),
        ),
        (
            "adamw",
            "--warmup-steps 2 --decay cosine",
            {},
            lambda optimizer: optimization.get_cosine_schedule_with_warmup(optimizer, 2, 10),
        ),
        (
            "adamw",
            "--lr 0.02 --beta1 0.7 --beta2 0.9 --epsilon 1e-3 --weight-decay 0.3 --clip-norm 0.1 --decay cosine "
            "--min-lr 0.005",
            dict(lr=0.02, betas=(0.7, 0.9), eps=1e-3, weight_decay=0.3),
            lambda optimizer: optimization.get_cosine_with_min_lr_schedule_with_warmup(optimizer, 0, 10, min_lr=0.005),
        ),
    ],
    ids=["sgd", "dampened", "nesterov-clipped-linear", "adamw-cosine", "adamw-clipped-floored"],
)
def test_settings_mean_what_they_do_in_pytorch(optimizer, flags, settings, schedule, job, rows):
    ours, module = job(optimizer).train(10, *flags.split()), Bigram()
    theirs = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW}[optimizer](module.parameters(), **settings)
    scheduler, expected = schedule(theirs), []
    limit = float(match[1]) if (match := re.search(r"--clip-norm (\S+)", flags)) else torch.inf
    for step in range(10):
        batch = torch.arange(step * BATCH, (step + 1) * BATCH) % 10
        loss = module.loss(**{name: tensor[batch] for name, tensor in rows.items()})
        theirs.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(module.parameters(), limit)
        expected.append((loss.item(), norm.item(), scheduler.get_last_lr()[0]))
        theirs.step()
        scheduler.step()

    losses, norms, rates = zip(*expected, strict=True)
    assert limit == torch.inf or max(norms) > limit
    assert ours.logged("lr") == pytest.approx(rates, rel=1e-12)
    assert ours.logged("loss") == pytest.approx(losses, rel=1e-5)
    assert ours.logged("gradient_norm") == pytest.approx(norms, rel=1e-5)
    assert ours.logged("tokens") == [BATCH * LENGTH] * 10
    assert_close(ours.tensors(), weights_of(module))


@pytest.mark.parametrize("labels", ["same", "next"])
def test_token_files_train_as_their_rows_do(labels, job, rows, tmp_path):
    tokens = torch.randint(VOCABULARY, (10 * LENGTH + 3,))
    rows["input_ids"] = tokens[: 10 * LENGTH].view(10, LENGTH).int()
    rows["labels"] = tokens[labels == "next" :][: 10 * LENGTH].view(10, LENGTH)
    expected = job("sgd").train(4, "--shuffle").logged("loss")

    tokens.numpy().astype("<u2").tofile(tmp_path / "tokens.bin")
    raw = job("sgd", "raw", tmp_path / "tokens.bin")
    assert "--token-type" in refusal(*raw.command(4, "--labels", labels))
    assert "--labels next" in refusal(*raw.command(4, "--token-type", "u16"))
    assert raw.train(4, "--shuffle", "--token-type=u16", "--labels", labels).logged("loss") == expected

    np.save(tmp_path / "tokens.npy", tokens.numpy())
    sizes = ["--batch-size", BATCH, "--sequence-length", LENGTH]
    array = job("dynamic", "array", tmp_path / "tokens.npy").train(4, "--shuffle", "--labels", labels, *sizes)
    assert array.logged("loss") == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_evaluation_is_the_mean_over_counted_labels_and_changes_nothing(layout, job, tmp_path):
    held = random_rows(3 * BATCH + 1)
    held["labels"][:BATCH] = -100
    held["labels"][BATCH : 2 * BATCH, 1:] = -100
    flags = ["--lr", 0.05, "--eval-data", save(held, tmp_path / "held.safetensors"), "--eval-every", 2]
    evaluated, plain = job(layout).train(5, *flags), job(layout, "plain").train(5, "--lr", 0.05)

    assert evaluated.logged("loss") == plain.logged("loss")
    assert_identical(evaluated.tensors(), plain.tensors())
    assert evaluated.logged("step", "eval") == [2, 4, 5]
    assert evaluated.logged("rows_left_over", "eval") == [1, 1, 1]
    module = Bigram()
    module.load_state_dict(dict(zip(sorted(module.state_dict()), plain.tensors(), strict=True)))
    expected = module.loss(**{name: tensor[:-1] for name, tensor in held.items()})
    assert evaluated.logged("loss", "eval")[-1] == pytest.approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("mask, what", [(torch.nan, "loss"), (0, "gradient")])
def test_a_non_finite_step_is_named_and_leaves_no_trace(mask, what, layout, job, rows):
    expected = job(layout, "good").train(2).tensors()
    rows["attention_mask"][9, 2] = mask
    bad = job(layout)
    assert f"step 3 has a non-finite {what}" in refusal(*bad.command(5))
    assert bad.logged("step") == [1, 2]
    assert bad.saved_steps() == [2]
    assert_identical(bad.tensors(), expected)


def test_an_update_that_overflows_is_not_saved(job):
    sgd = job("sgd").train(1)
    assert "cannot save step 2" in refusal(*sgd.command(2, "--lr", 1e30, "--weight-decay", 1e30, "--keep", 1))
    assert sgd.saved_steps() == [1]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("cause", [signal.SIGINT, signal.SIGTERM], ids=lambda cause: cause.name)
def test_a_signal_saves_and_loses_no_step(cause, layout, job):
    stopped = job(layout)
    with stopped.running("--shuffle", "--seed", 7) as process:
        for pid in [process.pid, *stopped.logged("pid", "worker")]:  # As a scheduler does.
            with suppress(ProcessLookupError):
                os.kill(pid, cause)
        _, message = process.communicate(timeout=DEADLINE_SECONDS)
    last = stopped.logged("step")[-1]
    assert process.returncode == 128 + cause and f"saved step {last}" in message
    assert stopped.saved_steps() == [last]

    straight = job(layout, "straight").train(last + 3, "--shuffle", "--seed", 7)
    assert stopped.train(last + 3).logged("loss") == straight.logged("loss")
    assert_identical(stopped.tensors(), straight.tensors())


def test_ranks_agree_on_a_save_that_is_due_by_the_clock(job):
    timed = job("dp=2")
    with timed.running("--checkpoint-seconds", 0.05, until="checkpoint") as process:
        process.terminate()
        assert process.wait(DEADLINE_SECONDS) == 128 + signal.SIGTERM
    assert len(timed.saved_steps()) > 1


def test_a_second_interrupt_exits_at_once(job):
    stuck = job("sgd")
    with stuck.running() as process:
        (worker,) = stuck.logged("pid", "worker")
        os.kill(worker, signal.SIGSTOP)
        process.send_signal(signal.SIGINT)
        assert any("again" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.wait(DEADLINE_SECONDS) == 128 + signal.SIGINT
    wait_until(lambda: not is_running(worker))


def test_resuming_differently_is_refused_or_reported(job):
    dynamic = job("dynamic").train(2, "--batch-size", 3, "--seed", 5)
    assert "seed 5" in refusal(*dynamic.command(4, "--seed", 6))
    assert "without shuffling" in refusal(*dynamic.command(4, "--shuffle"))
    assert "warning" not in attempt(*dynamic.command(3)).stderr
    assert "a batch has 2 rows, but had 3" in attempt(*dynamic.command(4, "--batch-size", 2)).stderr
    save(random_rows(11), dynamic.data)
    assert "the data has 11 rows, but had 10" in attempt(*dynamic.command(5)).stderr
    assert dynamic.train(5).logged("tokens") == [size * LENGTH for size in (3, 3, 3, 2, 2)]


def test_wrong_plans_options_and_data_are_refused(job, rows, tmp_path):
    rows["input_ids"][5, 0] = VOCABULARY
    sgd = job("sgd")
    assert re.search(f"step 2.*index {VOCABULARY}", refusal(*sgd.command(3)))
    for flags in (["--beta1", 0.5], ["--lr", "nan"]):
        result = attempt(*sgd.command(1, *flags))
        assert result.returncode == 2 and flags[0] in result.stderr
    assert "another file" in refusal("train", sgd.plan, "--data", sgd.data, "--steps", 1, "--log", sgd.data)
    assert "raddle train" in refusal("bench", sgd.plan, "--input", sgd.data)
    inference = translate(export(torch.relu, [[torch.ones(2)]], tmp_path), tmp_path / "inference.plan")
    assert "--mode train" in refusal("train", inference.path, "--data", sgd.data, "--steps", 1)


def test_a_trace_shows_the_first_steps_of_each_rank(job, tmp_path):
    split, trace = job("dp=2"), tmp_path / "trace.json"
    split.train(6, "--trace", trace)
    spans = [event for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X"]
    ranks = [span["pid"] for span in spans if span["name"] == "update"]
    assert [ranks.count(rank) for rank in set(ranks)] == [4, 4]
    assert {span["cat"] for span in spans} == {"step", "hook", "call", "kernel", "collective", "wait"}
    assert "another file" in refusal(*split.command(7, "--trace", split.data))


def test_a_terminal_shows_a_bar(job):
    sgd, (screen, terminal), shown = job("sgd"), pty.openpty(), b""
    subprocess.run(["raddle", "train", sgd.plan, "--data", sgd.data, "--steps", "3"], stderr=terminal, check=True)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as output, suppress(OSError):
        while piece := output.read(4096):
            shown += piece
    assert shown.count(b"will not be saved") == 1
    assert re.search(rb"\[#+\] step 3/3 +loss [\d.]+ +\d+ tokens/s +0:00:00 left", shown)
