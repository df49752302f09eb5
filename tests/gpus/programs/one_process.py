"""pytest runs this in a job with two GPUs of 64 MB. Nothing here names the simulation's insides."""

import copy
import gc
import io
import multiprocessing
import subprocess
import threading

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

MB = 1 << 20
FIRST, SECOND = torch.device("cuda", 0), torch.device("cuda", 1)


def megabytes(count, device="cuda"):
    return torch.empty(count * MB, dtype=torch.uint8, device=device)


@pytest.fixture(params=[torch.enable_grad, torch.no_grad, torch.inference_mode])
def mode(request):
    with request.param():
        yield


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(20, 16)
        self.attend = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
        self.recur = nn.LSTM(16, 16, batch_first=True)
        self.convolve = nn.Sequential(nn.Conv1d(6, 4, 3), nn.BatchNorm1d(4), nn.Dropout(0.3))
        self.out = nn.Linear(14, 20)

    def forward(self, words):
        noise = torch.randn(16, device=words.device)
        hidden = checkpoint(self.attend, self.embed(words) + noise, use_reentrant=False)
        return self.out(self.convolve(self.recur(hidden)[0])).mean(1)


def trained(device, optimizer):
    torch.manual_seed(3)
    model = Mixture().to(device)
    optimizer = optimizer(model.parameters())
    data = TensorDataset(torch.randint(20, (32, 6)), torch.randint(20, (32,)))
    for words, labels in DataLoader(data, 8, shuffle=True, pin_memory=True, num_workers=1):
        optimizer.zero_grad()
        F.cross_entropy(model(words.to(device)), labels.to(device)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
    return model


@pytest.mark.parametrize(
    "optimizer",
    [
        torch.optim.AdamW,
        lambda weights: torch.optim.Adam(weights, fused=True),
        lambda weights: torch.optim.SGD(weights, 0.1, momentum=0.9),
    ],
)
def test_training_gives_exactly_the_numbers_of_the_cpu(optimizer):
    on_cpu, on_gpu = (trained(device, optimizer) for device in ("cpu", "cuda:1"))

    for expected, found in zip(on_cpu.parameters(), on_gpu.parameters(), strict=True):
        assert (found.device, found.grad.device) == (SECOND, SECOND)
        assert torch.equal(found.cpu(), expected)
    with torch.inference_mode():
        assert on_gpu.eval()(torch.ones(2, 6, dtype=int, device=SECOND)).device == SECOND


@pytest.mark.parametrize(
    "make",
    [
        "torch.ones(3).cuda(1)",
        "torch.ones(3).to(1)",
        "torch.ones(3).to(torch.device(1))",
        "torch.ones(3).to(device='cuda:1', dtype=torch.half)",
        "torch.ones(3).to(other)",
        "torch.ones(3).type_as(other)",
        "torch.ones(3).to(other.device)",
        "torch.tensor([1.0], device=1, requires_grad=True)",
        "torch.as_tensor(torch.ones(3).numpy(), device=other.device)",
        "torch.zeros_like(other)",
        "torch.zeros_like(torch.ones(3), device=SECOND)",
        "other.new_tensor([1, 2])",
        "other.new(4)",
        "other[1:] * torch.tensor(2.0)",
        "other[torch.tensor([0, 2])]",
        "other[other > 0]",
        "F.one_hot(other.long())",
        "copy.deepcopy(other)",
        "other.to(torch.half)",
        "other.expand(2, 3).reshape(6)",
        "other.expand(2, 3).contiguous()",
        "torch.ones(3).cuda(0).to(1)",
        "other.to_sparse()",
        "torch.vmap(torch.sin)(other)",
        "torch.randn(3, device=SECOND, generator=torch.Generator(SECOND))",
        "nn.Linear(3, 3, device=SECOND).weight",
        "nn.Linear(3, 3).to(1).half().weight",
        "torch.jit.trace(torch.sin, other)(other)",
        "torch.compile(nn.ReLU())(other)",
        "torch.cuda.FloatTensor(3, device=1)",
    ],
)
def test_a_tensor_says_where_it_is(make, mode):
    tensor = eval(make, {**globals(), "other": torch.ones(3, device="cuda:1"), "copy": copy})

    assert (tensor.device, tensor.is_cuda, tensor.get_device()) == (SECOND, True, 1)


@pytest.mark.parametrize(
    "make",
    [
        "other.cpu()",
        "other.to('cpu', torch.half)",
        "other.type(torch.FloatTensor)",
        "torch.tensor([other[0], other[1]])",
        "torch.zeros(other.sum().long())",
        "torch.ones(3).copy_(other)",
        "torch.ones(3).view_as(other)",
        "nn.utils.rnn.pack_padded_sequence(other[:, None], [3]).batch_sizes",
    ],
)
def test_what_belongs_on_the_cpu_is_there(make, mode):
    assert eval(make, {**globals(), "other": torch.ones(3, device="cuda")}).device.type == "cpu"


def test_a_copy_on_the_gpu_is_a_copy():
    source = torch.ones(3)
    source.cuda().zero_()
    torch.as_tensor(source.numpy(), device="cuda").zero_()

    assert source.tolist() == [1, 1, 1]
    assert repr(source.cuda()) == f"{source.cuda()}" == "tensor([1., 1., 1.], device='cuda:0')"


def test_a_gradient_returns_to_the_device_of_its_tensor():
    start = torch.ones(3, requires_grad=True)
    middle = start.cuda() * 2
    middle.retain_grad()
    middle.to(SECOND).cpu().sum().backward()

    assert (start.grad.numpy().tolist(), middle.grad.device) == ([2, 2, 2], FIRST)


def test_the_current_and_the_default_device_hold():
    with torch.cuda.device(1):
        assert torch.ones(1).cuda().device == SECOND
    with torch.device("cuda"):
        assert nn.Linear(2, 2).weight.device == FIRST
    torch.set_default_tensor_type("torch.cuda.FloatTensor")
    try:
        assert torch.Tensor([1]).type() == torch.ones(1).type() == "torch.cuda.FloatTensor"
    finally:
        torch.set_default_tensor_type(torch.FloatTensor)
    assert not torch.Tensor([1]).is_cuda


def test_another_thread_has_the_gpus_too():
    found = []
    thread = threading.Thread(target=lambda: found.append(torch.ones(1, device=1) + 1))
    thread.start()
    thread.join()

    assert found[0].device == SECOND


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        ("other + torch.ones(3)", RuntimeError, "at least two devices, cuda:0 and cpu!"),
        ("other + other.to(1)", RuntimeError, "at least two devices, cuda:0 and cuda:1!"),
        ("torch.cat([other, torch.ones(3)])", RuntimeError, "on the same device"),
        ("nn.Linear(3, 3)(other)", RuntimeError, "on the same device"),
        ("torch.ones(3)[other.long()]", RuntimeError, "indices should be either on cpu"),
        ("other.numpy()", TypeError, "can't convert cuda:0 device type tensor to numpy"),
        ("other.to('cuda:2')", RuntimeError, "CUDA error: invalid device ordinal"),
        ("torch.cuda.set_device(2)", RuntimeError, "CUDA error: invalid device ordinal"),
        ("torch.set_rng_state(torch.get_rng_state().cuda())", TypeError, "torch.ByteTensor"),
        ("torch.cuda.CUDAGraph()", NotImplementedError, "simulated GPUs cannot run a CUDA graph"),
        ("torch.batch_norm_stats(other[None], 0.1)", NotImplementedError, "the CPU lacks"),
        ("torch.cuda.memory_snapshot()", NotImplementedError, "simulated GPUs cannot run"),
    ],
)
def test_a_mistake_raises(mistake, kind, words, mode):
    with pytest.raises(kind, match=words):
        eval(mistake, {**globals(), "other": torch.ones(3, device="cuda")})


def test_a_custom_kernel_is_refused():
    from torch.utils.cpp_extension import load, load_inline

    with pytest.raises(NotImplementedError, match="cannot run the CUDA extension fast"):
        load("fast", ["fast.cpp", "fast.cu"])
    with pytest.raises(NotImplementedError, match="cannot run the CUDA extension fast"):
        load_inline("fast", cpp_sources="", cuda_sources="__global__ void fast() {}")


def test_memory_is_counted_once_for_all_views_and_given_back():
    before = torch.cuda.memory_allocated()
    block = megabytes(8)
    view = block[:10]
    del block
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]

    assert torch.cuda.memory_allocated() == before + 8 * MB
    assert torch.cuda.mem_get_info() == (56 * MB - before, 64 * MB)
    assert int(subprocess.check_output(query)) == 8 + -(-before // MB)
    assert "Allocated memory" in torch.cuda.memory_summary()
    del view
    assert torch.cuda.memory_allocated() == before


def test_too_much_raises_before_it_is_filled_and_can_be_caught():
    with pytest.raises(torch.cuda.OutOfMemoryError, match=r"Tried to allocate 400\.00 GiB\. GPU 1"):
        torch.ones(100 << 30, device=SECOND)

    assert megabytes(60, SECOND).numel() == 60 * MB


def test_what_the_backward_pass_keeps_and_makes_is_counted():
    weight = torch.ones(10 * MB // 4, device="cuda", requires_grad=True)
    before = torch.cuda.memory_allocated()
    loss = weight.exp().sum()
    assert torch.cuda.memory_allocated() - before == 10 * MB + 512

    with pytest.raises(torch.cuda.OutOfMemoryError):
        (megabytes(40), loss.backward())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_and_a_scaler_work(dtype):
    model, scaler = nn.Linear(4, 4).cuda(), torch.amp.GradScaler(init_scale=4)
    optimizer, before = torch.optim.SGD(model.parameters(), 0.1), model.weight.clone()
    with torch.autocast("cuda", dtype):
        result = model(torch.ones(4, 4).cuda())
    scaler.scale(result.float().sum()).backward()
    scaler.step(optimizer)
    scaler.update()

    assert (result.dtype, scaler.is_enabled()) == (dtype, True)
    assert torch.allclose(model.weight, before - 0.4)
    assert model(torch.ones(4).cuda()).dtype == torch.float32


def test_a_convolution_in_16_bits_is_summed_in_32():
    layer, batch = nn.Conv2d(8, 4, 3).cuda().half(), torch.randn(2, 8, 6, 6).cuda().half()
    result = layer(batch)
    result.sum().backward()

    assert torch.equal(
        result, F.conv2d(batch.float(), *(p.float() for p in layer.parameters())).half()
    )
    assert (layer.weight.grad.dtype, layer.weight.grad.device) == (torch.half, FIRST)
    with pytest.raises(RuntimeError, match="should be the same"):
        layer(batch.float())


def loaded(value, **options):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, **options)


def test_a_file_remembers_its_gpu():
    tensor = torch.ones(3, device=SECOND)

    assert loaded(tensor).device == SECOND
    assert loaded(tensor, map_location="cpu").device.type == "cpu"
    assert loaded(tensor, map_location={"cuda:1": "cuda:0"}).device == FIRST
    assert loaded(tensor.cpu(), map_location=lambda storage, _: storage.cuda(1)).device == SECOND


def test_a_tensor_stays_on_its_gpu_when_garbage_has_held_its_storage():
    tensors = [torch.ones(3, device=SECOND) for _ in range(2)]
    loaded(tensors[0])
    garbage = [tensors[1].untyped_storage()]
    garbage.append(garbage)
    del garbage
    gc.collect()

    assert [tensor.device for tensor in tensors] == [SECOND] * 2


@pytest.mark.parametrize("restores_both", [True, False])
def test_the_gpus_generator_needs_restoring_too(restores_both):
    torch.manual_seed(1)
    states = torch.get_rng_state(), torch.cuda.get_rng_state()
    first = torch.rand(4, device="cuda")
    torch.manual_seed(2)
    torch.set_rng_state(states[0])
    if restores_both:
        torch.cuda.set_rng_state(states[1])

    assert torch.equal(torch.rand(4, device="cuda"), first) == restores_both


def test_data_parallel_uses_both_gpus():
    model, batch = nn.Linear(4, 2).cuda(), torch.randn(6, 4)
    expected = torch.autograd.grad(model(batch.cuda()).square().sum(), model.weight)[0]
    seen = set()
    model.register_forward_hook(lambda _, __, result: seen.add(result.device))

    nn.DataParallel(model)(batch).square().sum().backward()

    assert seen == {FIRST, SECOND}
    assert torch.allclose(model.weight.grad, expected, atol=1e-5)


def test_streams_and_events_work():
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    with torch.cuda.stream(stream=(side := torch.cuda.Stream())):
        tensor = torch.ones(3).pin_memory().cuda(non_blocking=True)
    torch.cuda.current_stream().wait_stream(side)
    tensor.record_stream(torch.cuda.current_stream())
    end.record()
    torch.cuda.synchronize()

    assert start.elapsed_time(end) > 0


def report(tensor, answers):
    try:
        answers.put(str((tensor + torch.ones(1).cuda(1)).device))
    except RuntimeError as error:
        answers.put(str(error))


@pytest.mark.parametrize(("way", "answer"), [("fork", "Cannot re-initialize"), ("spawn", "cuda:1")])
def test_only_a_spawned_child_can_use_a_gpu(way, answer):
    context = multiprocessing.get_context(way)
    answers = context.SimpleQueue()
    child = context.Process(target=report, args=(torch.ones(1, device=SECOND), answers))
    child.start()

    assert answers.get().startswith(answer)
    child.join()
