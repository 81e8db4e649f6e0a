"""The kernels of the paged cache, written as IR so that each is met at awkward sizes."""

from dataclasses import dataclass

import pytest
import torch

from harness import assert_close, assert_identical, attempt, raddle, translate
from harness.cuda import TARGET_FLAGS, needs_toolkit
from test_training_kernels import main, tensor

SLOTS = 16
TYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16, "f64": torch.float64}
# Each sequence's first and last new position: single tokens, and prompt chunks that cross pages and blocks of keys.
RUN = [(300, 300), (0, 0), (50, 80), (15, 16), (0, 18), (127, 128)]


@dataclass
class Layer:
    """Writes the tokens' keys and values, and attends. A bias is ALiBi's, with a slope for each head."""

    groups: int = 2
    repeats: int = 3
    key_size: int = 64
    value_size: int = 64
    element: str = "f32"
    window: int | None = None
    cap: float | None = None
    has_bias: bool = False

    def translate(self, folder, *flags):
        g, h, d, e = self.groups, self.groups * self.repeats, self.key_size, self.value_size
        shapes = [f"t, {h}, {d}", f"t, {g}, {d}", f"t, {g}, {e}", f"n, {g}, {d}, 16", f"n, {g}, 16, {e}"]
        shapes += [f"t, {h}, {e}", f"t, {h}, 16*p", f"1, {h}, 1", "1, 1, 16*p", "16*p"]
        q, k, v, keys, values, out, bias, slopes, row, distances = (tensor(shape, self.element) for shape in shapes)
        indices, table, iota = tensor("t", "i64"), tensor("s, p", "i64"), tensor("16*p", "i64")
        places, types = "%positions, %sequences, %table", f"{indices}, {indices}, {table}"
        alibi = f"""%iota = graph.iota : {iota}
            %distances = graph.cast %iota : ({iota}) -> {distances}
            %row = graph.reshape %distances : ({distances}) -> {row}
            %rows = graph.broadcast %row : ({row}) -> {bias}
            %steps = graph.broadcast %slopes : ({slopes}) -> {bias}
            %bias = graph.binary mul %rows, %steps : ({bias}, {bias}) -> {bias}"""
        options = (f" window {self.window}" if self.window else "") + (f" cap {self.cap}" if self.cap else "")
        body = f"""{alibi if self.has_bias else f"%bias = graph.splat(0.0 : {self.element}) : {bias}"}
            %new_keys = graph.cache_write keys %keys, %k, {places} : ({keys}, {k}, {types}) -> {keys}
            %new_values = graph.cache_write %values, %v, {places} : ({values}, {v}, {types}) -> {values}
            %out = graph.paged_attention %q, %new_keys, %new_values, {places}, %bias scale 0.25 {options}
                : ({q}, {keys}, {values}, {types}, {bias}) -> {out}"""
        arguments = dict(q=q, k=k, v=v, keys=keys, values=values, slopes=slopes)
        arguments |= dict(positions=indices, sequences=indices, table=table)
        source = folder / "model.mlir"
        source.write_text(main(arguments, dict(out=out, new_keys=keys, new_values=values), body))
        return translate(source, folder / "model.plan", *flags)


class Sequences:
    """Random sequences in shuffled pages."""

    def __init__(self, layer, count=6, pages=20):
        def draw(heads, size):
            return torch.randn(count, pages * SLOTS, heads, size).to(TYPES[layer.element])

        self.layer, heads = layer, layer.groups * layer.repeats
        self.q, self.k = draw(heads, layer.key_size), draw(layer.groups, layer.key_size)
        self.v = draw(layer.groups, layer.value_size)
        self.slopes = (torch.rand(1, heads, 1) / 16).to(self.q.dtype)
        self.table = torch.randperm(count * pages).view(count, pages)

    def first_seen(self, position):
        return max(position + 1 - (self.layer.window or position + 1), 0)

    def caches(self, spans):
        """Only the positions in `spans` are written, and every other slot is NaN."""
        keys, values = (
            torch.full((self.table.numel(), SLOTS, *x.shape[2:]), torch.nan).to(x) for x in (self.k, self.v)
        )
        for sequence, (begin, end) in spans.items():
            positions = torch.arange(begin, end)
            slots = self.table[sequence, positions // SLOTS], positions % SLOTS
            keys[slots], values[slots] = self.k[sequence, positions], self.v[sequence, positions]
        return [keys.permute(0, 2, 3, 1), values.permute(0, 2, 1, 3)]

    def inputs(self, run):
        """The table has a page only where the run needs one."""
        table = torch.full_like(self.table, -1)
        for sequence, (first, last) in run.items():
            used = slice(self.first_seen(first) // SLOTS, last // SLOTS + 1)
            table[sequence, used] = self.table[sequence, used]
        at = tuple(torch.tensor([(s, p) for s, (first, last) in run.items() for p in range(first, last + 1)]).T)
        keys, values = self.caches({s: (self.first_seen(first), first) for s, (first, _) in run.items()})
        rows = dict(q=self.q[at], k=self.k[at], v=self.v[at], slopes=self.slopes)
        return rows | dict(keys=keys, values=values, sequences=at[0], positions=at[1], table=table)

    def attend(self, sequence, position):
        seen, layer = torch.arange(self.first_seen(position), position + 1), self.layer
        k, v = (x[sequence, seen].double().repeat_interleave(layer.repeats, 1) for x in (self.k, self.v))
        scores = 0.25 * torch.einsum("hd,khd->hk", self.q[sequence, position].double(), k)
        if layer.cap:
            scores = layer.cap * torch.tanh(scores / layer.cap)
        if layer.has_bias:
            scores += self.slopes[0] * seen.to(self.q.dtype)
        return torch.einsum("hk,khe->he", scores.softmax(-1), v).to(self.q.dtype)

    def check(self, plan, run, *flags):
        inputs = self.inputs(run)
        out, *caches = plan.run(inputs, *flags)
        expected = torch.stack(list(map(self.attend, inputs["sequences"].tolist(), inputs["positions"].tolist())))
        # The result is rounded once.
        assert_close(out, expected, max(torch.finfo(out.dtype).eps, 1e-5))
        spans = {s: (self.first_seen(first), last + 1) for s, (first, last) in run.items()}
        assert_identical(caches, self.caches(spans))
        return out


LAYERS = {
    "grouped": Layer(),
    "odd_sizes_and_a_bias": Layer(repeats=1, key_size=13, value_size=21, has_bias=True, element="f16"),
    "one_group_and_a_window": Layer(groups=1, repeats=7, key_size=8, value_size=3, window=70, cap=1.5),
    "wide_heads": Layer(groups=1, repeats=2, key_size=136, value_size=128, window=4, element="bf16"),
}


@pytest.mark.parametrize("flags", TARGET_FLAGS)
@pytest.mark.parametrize("name", LAYERS)
def test_matches_pytorch(name, flags, tmp_path):
    Sequences(LAYERS[name]).check(LAYERS[name].translate(tmp_path, *flags), dict(enumerate(RUN)))


@pytest.mark.parametrize("layer", [Layer(), Layer(repeats=1, value_size=20, window=100)])
def test_a_token_has_the_same_bits_in_any_run(layer, tmp_path):
    plan, sequences = layer.translate(tmp_path), Sequences(layer)
    whole = sequences.check(plan, {0: (0, 299)}, "--threads=1")
    assert_identical(sequences.check(plan, {1: (7, 11), 0: (131, 270)}, "--threads=3")[5:], whole[131:271])
    assert_identical(sequences.check(plan, {0: (299, 299)}, "--threads=2"), whole[299:])


@pytest.mark.parametrize("flags", TARGET_FLAGS)
def test_an_index_out_of_range_fails_the_run(flags, tmp_path):
    layer = Layer(key_size=4, value_size=4)
    plan, inputs = layer.translate(tmp_path, *flags), Sequences(layer, count=2, pages=3).inputs({1: (40, 40)})
    early_page, own_page = (inputs["table"].index_fill(1, torch.tensor(page), 77) for page in (0, 2))
    for changes, index in [
        (dict(table=early_page), "77"),
        (dict(table=own_page), "77"),
        (dict(positions=torch.tensor([48])), "48"),
        (dict(positions=torch.tensor([-5])), "-5"),
        (dict(sequences=torch.tensor([2])), "2"),
        (dict(table=inputs["table"][:, :0]), "40"),
        (dict(keys=inputs["keys"][:0], values=inputs["values"][:0]), str(inputs["table"][1, 2].item())),
    ]:
        assert f"index {index} " in plan.refusal(inputs | changes)


@needs_toolkit
@pytest.mark.parametrize("element", ["f32", "bf16"])
def test_a_gpu_moves_16_bytes_at_a_time_and_spills_nothing(element, tmp_path):
    plan = Layer(groups=8, repeats=4, key_size=128, value_size=128, element=element).translate(tmp_path)
    result = attempt("translate", tmp_path / "model.mlir", "-o", plan.path, "--target=cuda:sm_90")
    assert result.returncode == 0 and "spills" not in result.stderr, result.stderr
    raddle("inspect", plan.path, "--extract", tmp_path / "code")
    (ptx,) = (tmp_path / "code").glob("*.ptx")
    (kernel,) = (entry for entry in ptx.read_text().split(".entry ") if entry.startswith("attention_parts"))
    assert kernel.count("ld.global.nc.v4") + kernel.count("ld.global.nc.v2.b64") >= 16
