"""What the front ends make of a model in training: its gradients, its state and its randomness."""

import copy
import math

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from harness import assert_close, attempt, export, onnx_model, refusal
from harness.training import Training, events

FORMS = ["pt2", "pt2-core"]
TRAIN = ["--mode", "train", "--emit", "import"]


class Sites(nn.Module):
    """Applies each function to a parameter of its own, so that a wrong gradient names its function."""

    def __init__(self, functions, start):
        super().__init__()
        self.functions = functions
        self.at = nn.ParameterDict({f"{name}_site": start.clone() for name in functions})

    def forward(self, labels):
        loss = torch.tensor(0.0)
        for name, function in self.functions.items():
            y = function(self.at[f"{name}_site"], labels).flatten()
            loss += (y * (torch.arange(len(y)) + 1.0).sin()).sum()
        return loss


def check_sites(functions, start, labels, folder, form="pt2"):
    module, batch = Sites(functions, start), {"labels": labels}
    Training(module, [batch], folder, model=export(module, [batch], folder, form), lr=0.1).check(steps=1)


def masked_rows(x):
    return x + torch.tensor([0, -math.inf, 0, 0])[:, None]


def wholly_filled_attention(x, labels):
    scores = (x @ x.cos().T).masked_fill(labels[:, None] + labels < 0, -1e9)
    return scores.softmax(-1) @ x.sin()


KINKS = {
    "relu": lambda x, _: x.relu(),
    "relu6": lambda x, _: F.relu6(2 * x),
    "clamp": lambda x, _: x.clamp(0, 1),
    "tensor_clamp": lambda x, _: x[0].clamp(x[2], x[2] + 1),
    "hardtanh": lambda x, _: F.hardtanh(x),
    "hardsigmoid": lambda x, _: F.hardsigmoid(x),
    "hardswish": lambda x, _: F.hardswish(x),
    "leaky_relu": lambda x, _: F.leaky_relu(x),
    "elu": lambda x, _: F.elu(40 * x) / 40,
    "softplus": lambda x, _: F.softplus(40 * x) / 40,
    "log_sigmoid": lambda x, _: F.logsigmoid(x),
    "abs": lambda x, _: x.abs(),
    "maximum": lambda x, _: torch.maximum(x, x.flip(1)),
    "amax": lambda x, _: x.amax(1),
    "max": lambda x, _: x.max(),
    "max_dim": lambda x, _: x.max(1).values,
    "min_dim": lambda x, _: x.min(0).values,
    "max_pool": lambda x, _: F.max_pool2d(x[None], 3, 2, 1),
    "adaptive_max_pool": lambda x, _: F.adaptive_max_pool2d(x[None], 2),
    "norms": lambda x, _: torch.stack([x.norm(order, 1) for order in (0.5, 1, 2, 3, math.inf)]),
    "normalize": lambda x, _: F.normalize(x, eps=0.5),
    "std": lambda x, _: x.std(1),
    "logsumexp": lambda x, _: x.logsumexp(1),
    "masked_softmax": lambda x, _: x.masked_fill(x > 2, -math.inf).softmax(1),
    "safe_softmax": lambda x, _: torch.ops.aten._safe_softmax(masked_rows(x), 1),
    "filled_attention": wholly_filled_attention,
}


def test_gradients_at_kinks_ties_and_zeros_are_pytorchs(tmp_path):
    start = torch.tensor([[0, 3, 3, -1, 1, 0], [3, 1, -3, 0.5, 1, 3], [0, 2, -1, -1, 2, 0.5], [0] * 6])
    check_sites(KINKS, start, torch.tensor([1, -100, 0, 2]), tmp_path)


def without_gradient(x, _):
    with torch.no_grad():
        scale = x.exp()
    return x * scale


def class_weights():
    return torch.arange(6) + 1.0


STOPS_AND_LOSSES = {
    "detach": lambda x, _: x * x.detach(),
    "no_grad": without_gradient,
    "padding": lambda x, labels: F.embedding(labels.clamp(min=0), x, padding_idx=0),
    "mean": lambda x, labels: F.cross_entropy(x, labels),
    "flattened": lambda x, labels: F.cross_entropy(x.view(2, 2, 6).tanh().flatten(0, 1), labels),
    "weighted": lambda x, labels: F.cross_entropy(x, labels, class_weights(), reduction="none"),
    "smoothed": lambda x, labels: F.cross_entropy(x, labels, class_weights(), label_smoothing=0.2),
    "probabilities": lambda x, _: F.cross_entropy(x, x.flip(0).softmax(1), label_smoothing=0.1),
    "spatial": lambda x, labels: F.cross_entropy(x.view(2, 6, 2), labels.view(2, 2), reduction="sum"),
    "likelihood": lambda x, labels: F.nll_loss(x, labels),
    "distances": lambda x, _: F.mse_loss(x[0], x[1]) + F.smooth_l1_loss(x[2], x[3]) + F.huber_loss(x[0], x[3]),
    "logistic": lambda x, _: F.binary_cross_entropy_with_logits(x[0], x[1].sigmoid(), pos_weight=class_weights()),
}


@pytest.mark.parametrize("form", FORMS)
def test_losses_and_stopped_gradients_are_pytorchs(form, tmp_path):
    check_sites(STOPS_AND_LOSSES, torch.randn(4, 6), torch.tensor([1, -100, 0, 2]), tmp_path, form)


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        self.block = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4, momentum=0.3))
        self.instances = nn.InstanceNorm2d(4, affine=True, track_running_stats=True)
        self.head = nn.Linear(4, 5)
        self.register_buffer("seen", torch.zeros(4))

    def forward(self, images, labels):
        x = self.stem(images)
        x = self.instances(x + self.block(x)).relu().mean((2, 3))
        with torch.no_grad():
            self.seen.mul_(0.5).add_(x.mean(0))
        return F.cross_entropy(self.head(x), labels)


@pytest.mark.parametrize("form", FORMS)
def test_batch_statistics_and_other_buffers_follow_pytorch(form, tmp_path):
    module = ResNet()
    batches = [{"images": torch.randn(4, 3, 9, 9) + 2, "labels": torch.randint(5, (4,))} for _ in range(2)]
    training = Training(module, batches, tmp_path, model=export(copy.deepcopy(module), batches[:1], tmp_path, form))
    job = training.train(training.translate(), 2, "--eval-data", training.data, "--eval-every", 2)
    training.assert_matches_pytorch(job, 2)
    module.load_state_dict(job.weights, strict=True)
    expected = torch.stack([module.eval()(**batch) for batch in batches]).mean()
    assert_close(torch.tensor(events(job.log, "eval")[-1]["loss"]), expected.detach())


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head, self.unused = nn.Embedding(7, 4), nn.Linear(4, 7), nn.Linear(2, 2)
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
        self.head.weight = self.embedding.weight
        self.head.bias.requires_grad = False
        self.gain = nn.Parameter(torch.tensor(0.5))
        self.register_buffer("version", torch.tensor(3))
        self.register_buffer("offset", torch.randn(4), persistent=False)

    def forward(self, ids, labels):
        logits = self.head(self.layers(self.embedding(ids) + self.offset) * self.gain)
        return {"loss": F.cross_entropy(logits.flatten(0, 1), labels.flatten()), "logits": logits}


def token_batch():
    return {"ids": torch.randint(7, (2, 3)), "labels": torch.randint(7, (2, 3))}


def test_only_what_should_train_does_and_the_state_is_whole(tmp_path):
    training = Training(Tied(), [token_batch()], tmp_path, lr=0.1, weight_decay=0.1)
    job = training.train(training.translate("--freeze", "layers.*.bias"), 2)
    for layer in training.module.layers[::2]:
        layer.bias.requires_grad = False
    training.assert_matches_pytorch(job, 2)

    summary = attempt("translate", training.model, *TRAIN, "--freeze", "head.weight").stderr
    trained, frozen, unreached = summary.replace("frozen:", "not trained").split("not trained")
    assert "5 tensors, 41 elements" in trained and "layers.*.weight: 2 x [4, 4]" in trained
    assert "embedding.weight = head.weight" in frozen and "head.bias" in frozen
    assert "unused.weight" in unreached
    assert "'layer.*' matches no tensor" in refusal("translate", training.model, *TRAIN, "--freeze", "layer.*")
    assert "nothing to train" in refusal("translate", training.model, *TRAIN, "--freeze", "*")
    assert "has one" in refusal("translate", training.model, *TRAIN, "--loss", "cross-entropy")


def test_a_label_out_of_range_fails_the_step(tmp_path):
    training = Training(Tied(), [{**token_batch(), "labels": torch.full((2, 3), 7)}], tmp_path)
    message = refusal("train", training.translate().path, "--data", training.data, "--steps", 1)
    assert "out of range" in message and "cross_entropy" in message


class Applied(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.weight = function, nn.Parameter(torch.randn(3, 3))

    def forward(self, ids):
        return self.function(self.weight, ids)


def overwrite_unseen(weight, _):
    y = weight * 2
    y.detach().clamp_(0, 1)
    return y.sum()


@pytest.mark.parametrize(
    "function, named",
    [
        (lambda w, ids: w[ids], "--loss cross-entropy"),
        (lambda w, ids: {"loss": w[ids]}, "its mean or its sum"),
        (lambda w, ids: F.embedding(ids, w, scale_grad_by_freq=True).sum(), "scale_grad_by_freq"),
        (lambda w, ids: F.embedding(ids, w * 2, max_norm=1).sum(), "embedding_renorm"),
        (lambda w, _: F.alpha_dropout(w, training=True).sum(), "alpha_dropout"),
        (overwrite_unseen, "unseen by autograd"),
    ],
    ids=["no-loss", "many-losses", "frequency", "max-norm", "alpha-dropout", "unseen-write"],
)
def test_what_cannot_be_trained_is_refused_by_name(function, named, tmp_path):
    assert named in refusal("translate", export(Applied(function), [(torch.tensor([0, 2]),)], tmp_path), *TRAIN)


def drop_path(x):
    return x / 0.75 * (0.75 + torch.rand(x.shape)).floor()


def attention_dropout(x):
    """Equal scores over one-hot values give each probability's factor."""
    heads, zeros = x.view(1, 8, 32, 32), torch.zeros(1, 8, 32, 32)
    return 32 * F.scaled_dot_product_attention(zeros, zeros, torch.eye(32) + zeros, dropout_p=0.25) * heads


DROPOUTS = {
    "first": lambda x: F.dropout(x, 0.25),
    "second": lambda x: F.dropout(x, 0.25),
    "channels": lambda x: F.dropout1d(x.view(64, 64, 2), 0.25),
    "bernoulli": lambda x: x * torch.empty_like(x).bernoulli_(0.75) / 0.75,
    "drop_path": drop_path,
    "attention": attention_dropout,
}


class Dropped(nn.Module):
    def __init__(self):
        super().__init__()
        self.at = nn.ParameterDict({name: torch.zeros(8192) for name in DROPOUTS})

    def forward(self, scale):
        return -scale.sum() * sum(function(self.at[name]).sum() for name, function in DROPOUTS.items())


@pytest.mark.parametrize("form", FORMS)
def test_dropout_has_its_rate_and_scale_and_rests_in_an_evaluation(form, tmp_path):
    """A step from zero leaves each element's factor in its weight."""
    module, batch = Dropped(), {"scale": torch.ones(1)}
    training = Training(module, [batch], tmp_path, model=export(module, [batch], tmp_path, form), lr=1)
    job = training.train(training.translate(), 1, "--eval-data", training.data, "--eval-every", 1)
    factors = {name: job.weights[f"at.{name}"] for name in DROPOUTS}
    for name, factor in factors.items():
        assert abs((factor == 0).float().mean() - 0.25) < 0.03, name
        assert_close(factor, (factor != 0) / 0.75)
    assert abs(((factors["first"] == 0) & (factors["second"] == 0)).float().mean() - 0.25**2) < 0.02
    assert torch.equal(factors["channels"][::2], factors["channels"][1::2])
    assert_close(torch.tensor(events(job.log, "eval")[-1]["loss"]), -sum(factors.values()).sum())


class OnnxClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.gate = nn.Conv1d(2, 5, 3, bias=False), nn.BatchNorm1d(5), nn.Linear(5, 1)

    def forward(self, x, labels):
        y = self.norm(self.conv(x)).relu().mean(2)
        return F.cross_entropy(y * self.gate(y), labels)


def test_an_onnx_graph_in_training_mode_follows_pytorch(tmp_path):
    module, batch = OnnxClassifier(), {"x": torch.randn(4, 2, 6), "labels": torch.tensor([0, 4, -100, 2])}
    model, mode = tmp_path / "model.onnx", torch.onnx.TrainingMode.TRAINING
    options = dict(input_names=[*batch], training=mode, do_constant_folding=False, dynamo=False)
    torch.onnx.export(module, tuple(batch.values()), model, **options)  # Tracing takes a step of the statistics.
    training = Training(module, [batch], tmp_path, model=model)
    job = training.train(training.translate(), 2)
    losses, expected = training.train_in_pytorch(2)
    del expected["norm.num_batches_tracked"]
    assert_close(torch.tensor(job.losses), torch.tensor(losses))
    training.assert_same_weights(job.weights, expected)


def test_onnx_tables_do_not_train_and_an_exporters_changes_are_named(tmp_path):
    graph = """g (int64[1, 4] ids, float[4, 1] times) => (float[1, 4, 7] logits) {
        x = Gather(embedding, ids)
        angles = MatMul(times, a)
        waves = Sin(angles)
        second_gain = Identity(gain)
        first = Mul(x, gain)
        h = Add(first, waves)
        negated = Neg(h)
        straight = Mul(h, b)
        turned = Mul(negated, c)
        query = Add(straight, turned)
        keys = Transpose <perm = [0, 2, 1]> (h)
        scores = MatMul(query, keys)
        biased = Add(scores, relative)
        masked = Add(biased, d)
        weights = Softmax(masked)
        mixed = MatMul(weights, h)
        second = Mul(mixed, second_gain)
        scaled = Mul(second, half)
        logits = MatMul(scaled, val_3)
    }"""
    random = np.random.default_rng(0).standard_normal
    embedding = random((7, 6))
    weights = dict(
        embedding=embedding, val_3=embedding.T, gain=np.ones(6), relative=random((4, 4)), half=np.ones(1) / 2
    )
    weights |= dict(a=random((1, 6)), b=random((4, 6)), c=random((4, 6)), d=np.triu(np.full((4, 4), -1e9), 1))
    model = tmp_path / "model.onnx"
    onnx.save(onnx_model(graph, **{name: array.astype(np.float32) for name, array in weights.items()}), model)

    result = attempt("translate", model, *TRAIN, "--loss", "cross-entropy", "--shape", "labels=1x4")
    assert result.returncode == 0, result.stderr
    warnings, summary = result.stderr.split("raddle: note:")
    split, merged, renamed = warnings.splitlines()
    assert "split in two" in split and "'embedding' and 'val_3'" in split
    assert "merged" in merged and "'gain'" in merged
    assert "renamed" in renamed and "'val_3'" in renamed
    trained, tables = (
        [line.split()[0].rstrip(":") for line in part.splitlines()[1:] if ":" in line]
        for part in summary.split("not trained")
    )
    assert (trained, tables) == (["embedding", "val_3", "gain", "relative"], ["a", "b", "c", "d"])
