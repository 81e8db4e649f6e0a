"""`raddle serve` and `raddle generate --prompt`, on a tiny model, with the official client."""

import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import httpx
import openai
import pytest
import torch

import raddle as package
from harness import attempt, raddle, refusal, translate
from harness.chat_model import CONTEXT_TOKENS, save_chat_model
from harness.server import Server, wait_until

PROMPT = "the weaver spreads 織機"
MESSAGES = [{"role": "system", "content": "the loom"}, {"role": "user", "content": "naïve café?"}]
KEY = "correct horse"
# Enough to keep the engine busy for a while.
LONG = dict(prompt=PROMPT, n=128, max_tokens=200, temperature=0)


@dataclass
class Chat:
    plan: Path
    module: torch.nn.Module
    tokenizer: object

    def greedy_tokens(self, prompt, count):
        return self.module.generate(torch.tensor([prompt]), max_new_tokens=count)[0, len(prompt) :].tolist()

    def completion(self, count):
        tokens = self.greedy_tokens(self.tokenizer.encode(PROMPT), count)
        return self.tokenizer.decode(tokens, skip_special_tokens=True)

    def answer(self, count):
        prompt = self.tokenizer.apply_chat_template(MESSAGES, add_generation_prompt=True)["input_ids"]
        return self.tokenizer.decode(self.greedy_tokens(prompt, count), skip_special_tokens=True)


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    module, tokenizer = save_chat_model(folder / "tiny")
    package.export(folder / "tiny", folder / "m.pt2")
    return Chat(translate(folder / "m.pt2", folder / "m.plan", "--mode", "generate").path, module, tokenizer)


@pytest.fixture(scope="module")
def server(chat):
    with Server(chat.plan, "--threads=1", "--cache-tokens=1024") as server:
        yield server


@pytest.fixture(scope="module")
def limited(chat):
    limits = ["--max-body-bytes=2000", "--max-prompt-tokens=50", "--max-queue=128", "--client-timeout=2"]
    with Server(chat.plan, "--threads=1", "--step-requests=1", "--model-name=a/b", *limits, key=KEY) as server:
        yield server


def text_of(stream):
    return "".join(choice.text for chunk in stream for choice in chunk.choices)


def events_of(response):
    lines = response.read().decode().split("\n\n")
    assert lines[-2:] == ["data: [DONE]", ""]
    return [json.loads(line.removeprefix("data: ")) for line in lines[:-2]]


def test_generate_prints_the_text_of_transformers_and_loads_no_torch(chat):
    command = ["generate", chat.plan, "--prompt", PROMPT, "--max-new-tokens=40"]
    result = attempt(*command, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    # The pipe is read with universal newlines.
    assert result.stdout.splitlines() == (chat.completion(40) + "\n").splitlines()
    assert " tokenizers\n" in result.stderr and " torch\n" not in result.stderr
    turns = ["--system", MESSAGES[0]["content"], "--prompt", MESSAGES[1]["content"]]
    answer = raddle("generate", chat.plan, "--chat", *turns, "--max-new-tokens=20")
    assert answer.splitlines() == (chat.answer(20) + "\n").splitlines()
    sampled = [raddle(*command, "--temperature=1", "--top-k=50", "--top-p=0.9", f"--seed={s}") for s in (1, 1, 2)]
    assert sampled[0] == sampled[1] != sampled[2]
    assert str(CONTEXT_TOKENS) in refusal(*command, "--max-new-tokens=1000")


def test_it_listens_on_loopback_and_describes_itself(server):
    assert server.host == "127.0.0.1"
    assert [model.id for model in server.client.models.list()] == ["tiny"]
    assert server.http.get("/health").json() == {"status": "ok"}
    assert server.http.get("/v1/models", headers={"Host": "site.example"}).status_code == 403
    assert "/v1/embeddings" in server.http.post("/v1/embeddings").json()["error"]["message"]
    with pytest.raises(openai.NotFoundError, match="tiny"):
        server.client.completions.create(model="other", prompt=PROMPT)


def test_completions_match_transformers(server, chat):
    tokens, expected = chat.tokenizer.encode(PROMPT), chat.completion(40)
    reply = server.complete(PROMPT, max_tokens=40, temperature=0)
    assert (reply.choices[0].text, reply.choices[0].finish_reason) == (expected, "length")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (len(tokens), 40)
    assert text_of(server.complete(tokens, max_tokens=40, temperature=0, stream=True)) == expected
    for only_the_likeliest in [{"top_p": 0}, {"top_p": 1e-6}, {"extra_body": {"top_k": 1}}]:
        assert server.complete(PROMPT, max_tokens=40, **only_the_likeliest).choices[0].text == expected
    assert server.complete(PROMPT, temperature=0).usage.completion_tokens == 16


def test_chat_matches_transformers(server, chat):
    expected = chat.answer(30)
    whole = server.chat(MESSAGES, max_tokens=30, temperature=0)
    assert whole.choices[0].message.content == expected
    parts = [
        {"role": "developer", "content": "the loom"},
        {"role": "user", "content": [{"type": "text", "text": "naïve café?"}]},
    ]
    options = dict(max_completion_tokens=30, temperature=0, stream=True, stream_options={"include_usage": True})
    first, *middle, last, usage = server.chat(parts, **options)
    assert first.choices[0].delta.role == "assistant" and last.choices[0].finish_reason == "length"
    assert "".join(chunk.choices[0].delta.content for chunk in middle) == expected
    assert usage.choices == [] and usage.usage == whole.usage
    # A client sends the answer back as it got it.
    server.chat([*MESSAGES, whole.choices[0].message.model_dump(), MESSAGES[1]], max_tokens=1)


def test_each_prompt_and_choice_gets_what_it_would_alone(server):
    prompts = [PROMPT, "the loom"]
    alone = [server.complete(prompt, seed=seed).choices[0].text for prompt in prompts for seed in (5, 6)]
    assert [choice.text for choice in server.complete(prompts, n=2, seed=5).choices] == alone
    assert len(set(alone)) == 4
    assert len({choice.text for choice in server.complete(PROMPT, n=4).choices}) > 1


def test_stop_strings_and_the_stop_token_end_a_completion(server, chat):
    text = chat.completion(40)
    stop = text[11:17]
    for stream in (False, True):
        reply = server.complete(PROMPT, max_tokens=40, temperature=0, stop=["never", stop], stream=stream)
        chunks = list(reply) if stream else [reply]
        assert text_of(chunks) == text[: text.index(stop)] and chunks[-1].choices[0].finish_reason == "stop"
    sampled = server.chat(MESSAGES, n=16, temperature=2, seed=0).choices
    assert {choice.finish_reason for choice in sampled} == {"stop", "length"}
    assert not any("<|end|>" in choice.message.content for choice in sampled)


USER = [{"role": "user", "content": "a"}]
REFUSED = [
    ({"prompt": "a", "frequency_penalty": 0.5}, "frequency_penalty"),
    ({"prompt": "a", "logprobs": 0}, "logprobs"),
    ({"prompt": "a", "temprature": 0}, "temprature"),
    ({"prompt": "a", "temperature": "hot"}, "temperature"),
    ({"prompt": "a", "max_tokens": 0}, "max_tokens"),
    ({"prompt": "a", "max_tokens": CONTEXT_TOKENS}, "max_tokens"),
    ({"prompt": "a", "stop": [""]}, "stop[0]"),
    ({"prompt": "a", "stream_options": {"include_usage": True}}, "stream_options"),
    ({"prompt": ["a"] * 3, "n": 100}, "n"),
    ({"prompt": [5] * CONTEXT_TOKENS, "stream": True}, "prompt"),
    ({"prompt": [5, 10**30]}, "prompt"),
    ({"prompt": [-1]}, "prompt"),
    ({"prompt": ["a", 5]}, "prompt"),
    ({"prompt": ""}, "prompt"),
    ({}, "prompt"),
    ({"prompt": "\ud800"}, None),
    ([], None),
    ({"messages": []}, "messages"),
    ({"messages": USER, "tools": [{"type": "function"}]}, "tools"),
    ({"messages": USER, "response_format": {"type": "json_object"}}, "response_format"),
    ({"messages": USER, "max_tokens": 1, "max_completion_tokens": 2}, "max_tokens"),
    ({"messages": [{"role": "king", "content": "a"}]}, "messages[0].role"),
    ({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}]}, "messages[0].content[0]"),
    ({"messages": [*USER, {"role": "system", "content": "the template wants this first"}]}, "messages"),
]


@pytest.mark.parametrize("body, param", REFUSED)
def test_what_cannot_be_honoured_is_refused_by_name(server, body, param):
    route = "/v1/chat/completions" if "messages" in body else "/v1/completions"
    response = server.http.post(route, content=json.dumps(body), headers={"Content-Type": "application/json"})
    assert response.status_code == 400, response.text
    assert (response.json()["error"]["param"], response.json()["error"]["type"]) == (param, "invalid_request_error")


def test_neutral_values_are_accepted(server):
    neutral = dict(frequency_penalty=0.0, presence_penalty=0, logit_bias={}, stop=None, user="someone", max_tokens=1)
    assert server.complete(PROMPT, best_of=1, echo=False, logprobs=None, **neutral).usage.completion_tokens == 1
    assert server.chat(USER, tools=[], response_format={"type": "text"}, **neutral).usage.completion_tokens == 1


def test_concurrent_clients_get_what_they_would_alone_and_memory_stays_flat(server):
    def ask(client, leaves=False):
        options = dict(max_tokens=20 + client, seed=client, temperature=client % 2, stream=True)
        with server.complete(f"{PROMPT} " * (1 + client % 7) + str(client), **options) as stream:
            return text_of([next(stream)] if leaves else stream)

    alone, resident_bytes = [ask(client) for client in range(32)], []
    for turn in range(6):
        leaving = [(client + turn) % 4 == 0 for client in range(32)]
        with ThreadPoolExecutor(32) as pool:
            together = list(pool.map(ask, range(32), leaving))
        for text, expected, left in zip(together, alone, leaving, strict=True):
            assert expected.startswith(text) if left else text == expected
        wait_until(lambda: server.unfinished() == 0 and server.metric("raddle_cache_tokens_in_use") == 0)
        resident_bytes.append(server.metric("process_resident_memory_bytes"))
    assert 0 < resident_bytes[-1] < resident_bytes[1] + 2e6


def test_the_key_guards_all_but_health(limited):
    with httpx.Client(base_url=limited.url, trust_env=False) as stranger:
        assert stranger.get("/health").status_code == 200
        for header in [b"", b"Bearer wrong", f"Basic {KEY}".encode(), "Bearer naïve".encode()]:
            for method, route in [("GET", "/v1/models"), ("GET", "/metrics"), ("POST", "/v1/completions")]:
                response = stranger.request(method, route, headers={"Authorization": header})
                assert (response.status_code, response.json()["error"]["code"]) == (401, "invalid_api_key")
    assert limited.client.models.retrieve("a/b").id == "a/b"
    assert KEY not in limited.log


def test_bodies_and_prompts_are_limited(limited):
    body, headers = json.dumps({"prompt": "a"}).encode(), {"Content-Type": "application/json"}
    for size, status in [(2000, 200), (2001, 413)]:
        padded = body.ljust(size)
        for content in (padded, iter([padded[:1000], padded[1000:]])):  # The second is sent in chunks.
            assert limited.http.post("/v1/completions", content=content, headers=headers).status_code == status
    assert limited.http.post("/v1/completions", content=body).status_code == 415
    limited.complete([5] * 50)
    with pytest.raises(openai.BadRequestError, match="51 tokens, and the limit is 50"):
        limited.complete([5] * 51)


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_refuses_until_a_disconnect_cancels(limited, stream):
    cancelled = limited.metric("raddle_completions_total", reason="cancelled")
    connection = limited.start_completion(**LONG, stream=stream)
    wait_until(limited.unfinished)
    with pytest.raises(openai.RateLimitError) as refused:
        limited.complete(PROMPT, n=128, max_tokens=1)
    assert int(refused.value.response.headers["Retry-After"]) > 0
    connection.close()
    wait_until(lambda: limited.unfinished() == 0)
    assert limited.metric("raddle_completions_total", reason="cancelled") > cancelled
    assert len(limited.complete(PROMPT, n=128, max_tokens=1).choices) == 128


def test_a_client_that_does_not_read_blocks_nobody_and_loses_nothing(server, chat):
    finished = server.metric("raddle_completions_total", reason="length")
    slow = server.start_completion(**{**LONG, "n": 32}, stream=True)
    wait_until(lambda: server.metric("raddle_completions_total", reason="length") == finished + 32)
    assert server.complete(PROMPT, max_tokens=20, temperature=0).choices[0].text == chat.completion(20)
    choices = [event["choices"][0] for event in events_of(slow.getresponse())]
    assert "".join(choice["text"] for choice in choices if choice["index"] == 31) == chat.completion(200)


def test_a_body_that_never_comes_times_out(limited):
    head = f"Host: localhost\r\nAuthorization: Bearer {KEY}\r\nContent-Type: application/json\r\nContent-Length: 9"
    with socket.create_connection((limited.host, limited.port)) as connection:
        connection.sendall(f"POST /v1/completions HTTP/1.1\r\n{head}\r\n\r\n{{".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize("drain_seconds", [600, 0])
def test_sigterm_drains(chat, drain_seconds):
    count = 8 if drain_seconds else 128
    with Server(chat.plan, "--threads=1", "--step-requests=1", f"--drain-timeout={drain_seconds}") as server:
        response = server.start_completion(**{**LONG, "n": count}, stream=True).getresponse()
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: "stopping" in server.log)
        events = events_of(response)
        assert server.process.wait() == 0
    if drain_seconds:
        assert [event["choices"][0]["finish_reason"] for event in events].count("length") == count
    else:
        assert events[-1]["error"]["code"] == "shutting_down"


def test_bad_options_are_refused(server, chat, tmp_path):
    assert "already in use" in refusal("serve", chat.plan, "--port", server.port)
    assert "empty" in refusal("serve", chat.plan, "--port=0", "--api-key=")
    assert "missing.plan" in refusal("serve", tmp_path / "missing.plan", "--port=0")
    assert attempt("serve", chat.plan, "--port=70000").returncode == 2
