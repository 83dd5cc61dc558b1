"""PyTorch on one simulated GPU, against the CPU. Runs with the simulator already loaded."""

import contextlib
import copy
import ctypes
import os
import subprocess
import sys
import threading

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

F = nn.functional


@contextlib.contextmanager
def held_stream():
    """Holds the current stream, so that ops queue up behind it."""
    release = threading.Event()
    hold = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: release.wait(60) and None)
    stream = torch.cuda.current_stream()
    assert (
        ctypes.CDLL(None).cudaLaunchHostFunc(ctypes.c_void_p(stream.cuda_stream), hold, None) == 0
    )
    try:
        yield
        assert not stream.query(), "the thread waited for the stream"
    finally:
        release.set()
        stream.synchronize()


def run_python(code, folder):
    environment = {**os.environ, "RANKTAPE_SIM_DIR": str(folder)}
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=120
    )


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.layer = kind(8, 8, 2)

    def forward(self, x):
        return self.layer(x)[0]


def floats(*shape):
    return lambda: torch.randn(shape)


MODELS = {
    "transformer": (lambda: nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu"), floats(5, 3, 8)),
    "convolution": (
        lambda: nn.Sequential(
            nn.Conv2d(3, 4, 3, bias=False),
            nn.BatchNorm2d(4),
            nn.ReLU(),
            nn.Conv2d(4, 4, 3, groups=4),
            nn.MaxPool2d(2),
            nn.ConvTranspose2d(4, 2, 2),
        ),
        floats(2, 3, 10, 10),
    ),
    "norms": (
        lambda: nn.Sequential(nn.Linear(8, 8), nn.RMSNorm(8), nn.GroupNorm(2, 4), nn.LogSigmoid()),
        floats(3, 4, 8),
    ),
    "lstm": (lambda: Recurrent(nn.LSTM), floats(4, 3, 8)),
    "gru": (lambda: Recurrent(nn.GRU), floats(4, 3, 8)),
    "embedding": (lambda: nn.Embedding(10, 4), lambda: torch.randint(10, (3, 5))),
    "bag": (lambda: nn.EmbeddingBag(10, 4, mode="sum"), lambda: torch.randint(10, (3, 5))),
}


def train(model, x, optimizer):
    losses = []
    for _ in range(3):
        optimizer.zero_grad()
        loss = (model(x) - 0.5).square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


@pytest.mark.parametrize("queued", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_training_matches_the_cpu(name, queued):
    torch.manual_seed(0)
    model, x = (make() for make in MODELS[name])
    twin, twin_x = copy.deepcopy(model).cuda(), x.cuda()
    expected = train(model, x, torch.optim.SGD(model.parameters(), 0.5))
    with held_stream() if queued else contextlib.nullcontext():
        found = train(twin, twin_x, torch.optim.SGD(twin.parameters(), 0.5))
    assert_close(found.cpu(), expected)
    assert_close(twin.cpu().state_dict(), model.state_dict())


@pytest.mark.parametrize("mode", ["foreach", "fused"])
@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.AdamW])
def test_optimizers_match_the_cpu(kind, mode):
    torch.manual_seed(0)
    model, x = nn.Linear(4, 4), torch.randn(8, 4)
    twin = copy.deepcopy(model).cuda()
    found = train(twin, x.cuda(), kind(twin.parameters(), 0.1, **{mode: True}))
    assert_close(found.cpu(), train(model, x, kind(model.parameters(), 0.1)))


def masked_assignment(x):
    x = x.clone()
    x[x > 0] = x[x > 0] * 2
    return x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.nonzero(),
        lambda x: x.round().unique(return_counts=True),
        lambda x: x[[2, 0]].topk(2),
        lambda x: F.one_hot(x.argmax(1)),
        lambda x: (x.long() * 0.5, x % 2, 10000**x, x.sum() * 3, x.half() * 0.1),
        lambda x: torch.linalg.inv(x),
        lambda x: x.t().to("cpu", torch.float64).t().to(x.device, torch.float16),
        masked_assignment,
    ],
)
def test_ops_match_the_cpu(function):
    x = torch.randn(4, 4, generator=torch.Generator().manual_seed(0)) * 2
    assert_close(function(x.cuda()), function(x), check_device=False)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_mixed_precision_trains_and_backs_off_from_overflow(dtype):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.Linear(16, 4)).cuda()
    x, labels = torch.randn(16, 8, device="cuda"), torch.randint(4, (16,), device="cuda")
    optimizer = torch.optim.AdamW(model.parameters(), 0.05, fused=True)
    scaler = torch.amp.GradScaler(init_scale=2.0**22)
    losses = []
    for _ in range(25):
        optimizer.zero_grad()
        with torch.autocast("cuda", dtype):
            loss = F.cross_entropy(model(x), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 2
    assert (scaler.get_scale() < 2.0**22) == (dtype == torch.float16)


def test_random_ops_follow_the_cuda_generator_alone():
    def draw():
        noise = torch.randn(64, device="cuda")
        return F.dropout(noise), torch.randn(64, device="cuda"), torch.randperm(9, device="cuda")

    torch.manual_seed(1)
    cpu_state = torch.get_rng_state()
    first = draw()
    assert torch.equal(torch.get_rng_state(), cpu_state)
    assert not torch.equal(first[1], draw()[1])
    torch.manual_seed(1)
    with held_stream():
        again = draw()
    assert_close(again, first)


def test_recomputation_repeats_dropout():
    x = torch.ones(256, device="cuda", requires_grad=True)
    y = checkpoint(F.dropout, x, use_reentrant=False)
    y.sum().backward()
    assert_close(x.grad, y)
    assert 64 < y.count_nonzero() < 192


def test_requests_for_cudnn_and_flash_attention_are_served():
    torch.backends.cudnn.enabled = True
    x = torch.randn(2, 2, 8, 16, dtype=torch.half)
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.FLASH_ATTENTION):
        found = F.scaled_dot_product_attention(*[x.cuda()] * 3, is_causal=True)
    expected = F.scaled_dot_product_attention(x, x, x, is_causal=True)
    assert_close(found.cpu(), expected, atol=0.01, rtol=0.01)
    assert F.conv2d(x.cuda(), x.cuda()).shape == (2, 2, 1, 1)


def test_pinned_data_loader_and_second_device():
    data = torch.arange(24.0).reshape(6, 4)
    loader = DataLoader(TensorDataset(data), batch_size=2, pin_memory=True, num_workers=1)
    batches = [batch for (batch,) in loader]
    assert all(batch.is_pinned() for batch in batches)
    moved = torch.cat([batch.cuda(non_blocking=True) for batch in batches]).t()
    assert_close((moved.to("cuda:1", torch.float64) + 1).cpu(), data.t().double() + 1)


def test_running_out_of_memory_is_an_ordinary_error():
    column = torch.ones(1 << 20, 1, device="cuda")
    with pytest.raises(torch.OutOfMemoryError, match=r"total capacity of 16\.00 GiB"):
        column + column.t()
    assert column.sum().item() == 1 << 20


def test_failures_are_loud(tmp_path):
    result = run_python(
        "import torch\n"
        "assert not torch.cuda.is_initialized()\n"
        "x = torch.ones(4, device='cuda')\n"
        "try: torch._masked_scale(x, x.byte(), 2.0)\n"
        "except NotImplementedError: print('lacking')\n"
        "x[torch.tensor([9], device='cuda')].cpu()",
        tmp_path,
    )
    assert result.stdout == "lacking\n"
    assert (tmp_path / "unsupported").read_text() == "aten::_masked_scale\n"
    assert "device-side assert triggered" in result.stderr
