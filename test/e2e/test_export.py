"""`raddle export`, and the commands that call it. Most tests use the Python function, which starts no new PyTorch."""

import json
import os
import re
import shutil
import sys
import zipfile
from functools import partial

import pytest
import torch
import transformers
from safetensors.torch import load_file

import raddle as package
from harness import assert_close, attempt, raddle, refusal, save, translate
from harness.chat_model import CONTEXT_TOKENS, save_chat_model
from harness.compare import run_pytorch
from harness.training import events
from harness.zoo import TOKENS, Model, text

OFFLINE = {**os.environ, "HF_HUB_OFFLINE": "1"}


def exported(module, folder, **options):
    module.save_pretrained(folder / "model")
    package.export(folder / "model", folder / "m.pt2", **options)
    return folder / "m.pt2"


def attachments_of(archive):
    with zipfile.ZipFile(archive) as file:
        return {name.rpartition("/")[2]: file.read(name) for name in file.namelist() if "/extra/raddle/" in name}


def edit_config(folder, **changes):
    config = folder / "config.json"
    config.write_text(json.dumps({**json.loads(config.read_text()), **changes}))


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "tiny chät"
    return folder, *save_chat_model(folder)


@pytest.mark.parametrize("name", ["bert", "t5", "vit"])
def test_the_config_chooses_the_head_and_the_inputs(name, tmp_path):
    model = Model(name, **({"type_vocab_size": 1} if name == "bert" else {}))
    archive = exported(model.module, tmp_path)
    model.check(translate(archive, tmp_path / "m.plan"), [(1, 1), (3, 17)])
    assert "tokenizer.json" not in attachments_of(archive)


def test_translate_takes_a_folder_and_its_plan_carries_the_tokenizer(chat, tmp_path):
    folder, module, tokenizer = chat
    plan = translate(folder, tmp_path / "m.plan", "--mode", "generate")
    assert list(tmp_path.iterdir()) == [plan.path]
    with package.Engine(plan.path) as engine:
        assert engine.model_name == "tiny chät"
        assert engine.stop_tokens == [tokenizer.eos_token_id]
        assert engine.describe().max_sequence_tokens == CONTEXT_TOKENS
        assert engine.read_file("chat_template.jinja").decode() == tokenizer.chat_template
        assert json.loads(engine.read_file("tokenizer.json"))["model"]["vocab"] == tokenizer.get_vocab()


def test_an_export_without_weights_needs_only_the_checkpoint_later(chat, tmp_path):
    folder, module, _ = chat
    skeleton = shutil.copytree(folder, tmp_path / "skeleton", ignore=shutil.ignore_patterns("*.safetensors"))
    package.export(skeleton, tmp_path / "m.pt2", weights=False)
    plan, inputs = translate(tmp_path / "m.pt2", tmp_path / "m.plan"), text(3, 17)
    assert {weight["name"] for weight in plan.info["needed_weights"]} == set(load_file(folder / "model.safetensors"))
    assert_close(plan.run(inputs, "--weights", folder), run_pytorch(partial(module, use_cache=False), inputs))


def test_plan_takes_a_folder_with_only_the_config_of_a_large_model(tmp_path):
    wide = dict(hidden_size=16384, intermediate_size=262144, num_attention_heads=128, num_hidden_layers=1)
    transformers.LlamaConfig(**wide).save_pretrained(tmp_path)
    flags = ["--mode=train", "--cluster=h100:8", "--shape=input_ids=8x512", "--precision=bf16", "--json"]
    assert json.loads(raddle("plan", tmp_path, *flags))["peak_bytes_per_device"] > 10e9


def test_training_starts_from_the_loss_of_pytorch(tmp_path):
    # This architecture draws a number for each layer, and branches on it.
    sizes = dict(hidden_size=32, word_embed_proj_dim=32, ffn_dim=40, num_hidden_layers=1, num_attention_heads=2)
    module = transformers.OPTForCausalLM(transformers.OPTConfig(**TOKENS, **sizes, dropout=0.0, init_std=0.3))
    plan = translate(exported(module, tmp_path, train=True), tmp_path / "m.plan", "--mode", "train")
    batch = text(3, 9)
    batch["labels"] = batch["input_ids"]
    data, log = save(batch, tmp_path / "rows.safetensors"), tmp_path / "log.jsonl"
    raddle("train", plan.path, "--data", data, "--steps=1", "--batch-size=3", "--log", log)
    assert events(log, "step")[0]["loss"] == pytest.approx(module.train()(**batch).loss.item(), abs=1e-4)


def test_rotary_frequencies_that_change_with_the_length_limit_it(tmp_path):
    rope = dict(rope_type="dynamic", factor=2.0, rope_theta=1e4)
    model = Model("llama", rope_parameters=rope, max_position_embeddings=20, num_hidden_layers=1)
    plan = translate(exported(model.module, tmp_path), tmp_path / "m.plan")
    model.check(plan, [(1, 20)])
    assert re.search(r"[ (]20\b", plan.refusal(text(1, 21)))


def test_dtype_and_length_are_the_users_to_fix(tmp_path):
    archive = exported(Model("gpt2", n_layer=1).module, tmp_path, dtype="bf16", length=5)
    (logits,) = translate(archive, tmp_path / "m.plan").info["outputs"]
    assert logits["dtype"].lower() == "bf16" and logits["shape"][1] == 5


def test_a_head_with_no_weights_is_refused_and_the_old_file_stays(chat, tmp_path):
    (tmp_path / "m.pt2").write_text("an earlier export")
    with pytest.raises(package.Error, match="no weights for score.weight"):
        package.export(chat[0], tmp_path / "m.pt2", task="text-classification")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"m.pt2": "an earlier export"}


def test_a_models_own_code_runs_only_on_request(chat, tmp_path, monkeypatch):
    folder, witness = shutil.copytree(chat[0], tmp_path / "custom"), tmp_path / "it-ran"
    (folder / "custom.py").write_text(
        f"import pathlib, transformers\npathlib.Path({str(witness)!r}).touch()\n"
        "class Config(transformers.LlamaConfig):\n    model_type = 'custom'\n"
        "class Model(transformers.LlamaForCausalLM):\n    config_class = Config\n"
    )
    classes = {"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"}
    edit_config(folder, model_type="custom", architectures=["Model"], auto_map=classes)
    # Nor may the working folder supply a module.
    shutil.copy(folder / "custom.py", folder / "argparse.py")
    assert "--trust-remote-code" in refusal("export", ".", "-o", tmp_path / "m.pt2", cwd=folder, input="y\n")
    assert not witness.exists()

    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    package.export(folder, tmp_path / "m.pt2", trust_remote_code=True)
    assert witness.exists() and "tokenizer.json" in attachments_of(tmp_path / "m.pt2")


@pytest.mark.parametrize("name", ["modle.onnx", "modle.onxx", "models/modle", "elsewhere/m.pt2", "./gpt2"])
def test_a_mistyped_path_is_not_looked_for_on_the_hub(name, tmp_path):
    (tmp_path / "models").mkdir()
    assert "no such file" in refusal("translate", name, "-o", "m.plan", cwd=tmp_path, env=OFFLINE)


def test_bad_names_are_refused(chat, tmp_path):
    folder, output = chat[0], tmp_path / "m.pt2"
    assert "no such folder" in refusal("export", "modle.onnx", "-o", output, env=OFFLINE)
    assert "no config.json" in refusal("export", tmp_path, "-o", output)
    assert "is a file" in refusal("export", folder / "config.json", "-o", output)
    assert "a file of the model" in refusal("export", folder, "-o", folder / "model.safetensors")
    assert "cannot write" in refusal("export", folder, "-o", tmp_path / "missing" / "m.pt2")
    assert attempt("export", folder, "-o", output, "--dtype", "f8").returncode == 2
    assert not list(tmp_path.iterdir())


def test_an_onnx_model_takes_its_tokenizer_from_a_folder(chat, tmp_path):
    model, folder = Model("llama").export("onnx"), shutil.copytree(chat[0], tmp_path / "tokenizer")
    (folder / "generation_config.json").write_text('{"eos_token_id": [7, 9, 100000]}')
    plan = translate(model, tmp_path / "m.plan", "--mode", "generate", "--tokenizer", folder)
    with package.Engine(plan.path) as engine:
        assert engine.stop_tokens == [chat[2].eos_token_id, 7, 9]
        assert engine.read_file("tokenizer.json") == (folder / "tokenizer.json").read_bytes()
        assert engine.read_file("model.safetensors") is None

    def refused(output=plan.path):
        return refusal("translate", model, "-o", output, "--tokenizer", folder)

    assert "a file of the model" in refused(folder / "tokenizer.json")
    (folder / "tokenizer.json").write_text('{"version": ')
    assert "tokenizer.json is not json" in refused()
    (folder / "tokenizer.json").unlink()
    assert "no tokenizer.json" in refused()


def test_the_python_commands_are_listed_and_say_what_they_lack():
    assert all(f"\n  {command} " in raddle("--help") for command in ["export", "serve", "generate"])
    assert "needs the python package" in refusal("serve", "m.plan", env={**os.environ, "PYTHONPATH": ""})
    without_python = {"PATH": os.path.dirname(shutil.which("raddle"))}
    assert "python3 cannot be started" in refusal("export", "m", "-o", "m.pt2", env=without_python)


@pytest.mark.pretrained
@pytest.mark.parametrize("repository", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_published_models_give_the_tokens_of_transformers(repository, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    module = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
    question = "Explain how a loom turns thread into cloth, and why the naïve method is slow."
    if tokenizer.chat_template:
        prompt = tokenizer.apply_chat_template([{"role": "user", "content": question}], add_generation_prompt=True)
    else:
        prompt = tokenizer(question)
    prompt = prompt["input_ids"]
    expected = module.generate(torch.tensor([prompt]), max_new_tokens=64, do_sample=False)[0, len(prompt) :].tolist()
    assert len(expected) == 64

    plan = translate(repository, tmp_path / "m.plan", "--mode", "generate").path
    with package.Engine(plan) as engine:
        engine.submit(prompt, 64)
        tokens = []
        while len(tokens) < 64:
            tokens += [token.token for token in engine.step()]
    assert tokens == expected
    flags = ["--chat"] if tokenizer.chat_template else []
    printed = raddle("generate", plan, "--prompt", question, "--max-new-tokens=64", *flags)
    assert printed == tokenizer.decode(expected, clean_up_tokenization_spaces=False) + "\n"
    plan.unlink()  # pytest keeps its folders, and this plan is large.
