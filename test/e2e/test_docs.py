"""The commands that the manual shows work as they are written, on small stand-ins for the files that they name."""

import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest
import torch

from harness import export, raddle, save, translate
from harness.chat_model import save_chat_model
from harness.cuda import on_device
from harness.zoo import VOCABULARY, Model

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
# These need a service or a C++ project, which their own tests set up. Here only their options are checked.
NEEDS_MORE = re.compile(r"--etcd|s3://|^raddle (serve|migrate)|/tmp/|-plugin|changed\.mlir|--run-reproducer")
SCALED_DOWN = {
    r"--steps \d+": "--steps 60",
    r"HuggingFaceTB/\S+": "chat",
    r"cuda:sm_\d+": "cuda-emulated",
    r"/var/lib/\S+/": "",
}


def blocks():
    for page in PAGES:
        for index, block in enumerate(re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)):
            if lines := [line for line in block.replace("\\\n", "").splitlines() if line.startswith("raddle")]:
                yield (on_device if "cuda:" in block else pytest.param)(lines, id=f"{page.stem}-{index}")


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """Gives the folder of files for training or for inference, from an export with or without fixed shapes."""

    @cache
    def folder_for(trains, is_fixed):
        folder, module = tmp_path_factory.mktemp("stand-ins"), Model("llama").module.train(trains)
        names = ["input_ids", "labels"] if trains else ["input_ids"]
        first, second = ({name: torch.randint(VOCABULARY, shape) for name in names} for shape in [(8, 16), (3, 11)])
        model = export(module, [first] if is_fixed else [first, second], folder)
        translate(model, folder / "model.plan", *(["--mode=train", "--parallel=dp=2,zero=0"] if trains else []))
        for name in ("in", "inputs", "rows", "prompts"):
            save(first, folder / f"{name}.safetensors")
        (folder / "tuned").mkdir()
        (folder / "examples").symlink_to(ROOT / "examples")
        if not trains:
            shutil.copy(model, folder / "gpt2.pt2")
            shutil.copy(Model("bert").export("onnx-torchscript"), folder / "model.onnx")
            save_chat_model(folder / "chat")
            save(dict([*module.named_parameters(), *module.named_buffers()]), folder / "weights.safetensors")
            (folder / "meta").mkdir()
            export(module.to("meta"), [{"input_ids": first["input_ids"].to("meta")}], folder / "meta")
        return folder

    return folder_for


def check_options(line):
    words = re.split(r" [|#] ", line)[0].split()
    text = subprocess.run([*words[: 1 + (words[0] == "raddle")], "--help"], capture_output=True, text=True).stdout
    assert set(re.findall(r" (--?[a-z-]+)", " ".join(words))) <= set(re.findall(r"--?[a-z][a-z-]*", text)), line


@pytest.mark.parametrize("lines", blocks())
def test_commands(lines, stand_ins, tmp_path):
    text = "\n".join(lines)
    folder = shutil.copytree(stand_ins(" train" in text, "raddle train" in text), tmp_path / "work", symlinks=True)
    if "--weights" in text:
        shutil.copy(folder / "meta/model.pt2", folder)
    for line in lines:
        if NEEDS_MORE.search(line):
            check_options(line)
            continue
        for pattern, smaller in SCALED_DOWN.items():
            line = re.sub(pattern, smaller, line)
        result = subprocess.run(["bash", "-o", "pipefail", "-c", line], cwd=folder, capture_output=True, timeout=300)
        assert result.returncode == 0, f"{line}\n{result.stderr.decode()}"


def test_every_option_is_in_the_manual():
    manual = set(re.findall(r"--[a-z][a-z0-9-]*", "\n".join(page.read_text() for page in PAGES)))
    for command in re.findall(r"^  ([a-z]+)", raddle("--help").partition("SUBCOMMANDS:")[2], re.MULTILINE):
        assert set(re.findall(r"--[a-z][a-z0-9-]*", raddle(command, "--help"))) - manual == set(), command


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
