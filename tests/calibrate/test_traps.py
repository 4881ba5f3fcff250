"""The guards against wrong timings, each shown to catch its mistake, on one rank."""

import os
import resource
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
from torch.distributed.checkpoint.staging import DefaultStager

from goodput.calibrate import savers
from goodput.calibrate.bandwidth import writer_counts
from goodput.calibrate.bench import Bench
from goodput.calibrate.checksums import checksums, verify
from goodput.calibrate.diagnosis import one_line
from goodput.calibrate.modes import measure_mode
from goodput.calibrate.pagecache import cached_bytes, evict
from goodput.calibrate.storage import Disk
from goodput.calibrate.trainer import local, tensors_in
from goodput.calibrate.transformer import Shape, Transformer
from goodput.calibrate.world import World
from goodput.calibrating.places import file_system_of
from goodput.calibrating.processes import loopback_environment
from goodput.calibrating.protocol import Order
from goodput.calibrating.request import Request, set_up
from goodput.errors import RunError


@pytest.fixture(scope="module")
def world():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in loopback_environment().items():
            patch.setenv(name, value)
        yield World(dist.HashStore(), rank=0, ranks=1, ranks_per_node=1, device="cpu")
    dist.destroy_process_group()


@pytest.fixture
def bench(world, tmp_path):
    order = Order(
        device="cpu", sharding="fsdp2", size_bytes=10**6, layers=1, repeats=2, folders={}, cases=()
    )
    return Bench(order, world, Disk(tmp_path), order.size_bytes, say=lambda text: None)


@pytest.fixture
def saved(bench):
    """A trainer, and the checksums of the state that it saved as `one`."""
    trainer = bench.trainer()
    trainer.fill()
    savers.Saver(bench.storage).save(trainer, "one")
    return trainer, checksums(trainer.state(), bench.world)


@pytest.mark.parametrize(("parameters", "layers"), [(1e6, 2), (3e8, 71), (7e10, 80)])
def test_the_model_has_the_size_that_was_asked_for(parameters, layers):
    with torch.device("meta"):
        model = Transformer(Shape.of(parameters, layers))

    assert sum(p.numel() for p in model.parameters()) == pytest.approx(parameters, rel=0.01)


def test_the_state_has_moments_and_no_zeros(saved):
    tensors = dict(tensors_in(saved[0].state()))

    assert len(tensors) == 4 * 12
    assert all((local(tensor) != 0).float().mean() > 0.99 for tensor in tensors.values())


def test_a_good_restore_passes_and_one_flipped_bit_does_not(bench, saved):
    trainer, sums = saved
    bench.cold_load(savers.Saver(bench.storage), trainer, "one", sums)

    local(trainer.model.head.weight).view(torch.int32)[3, 5] ^= 1

    with pytest.raises(RunError, match=r"1 of 49 values, such as model\.head\.weight"):
        verify(trainer.state(), sums, bench.world)


def test_a_load_that_skips_set_state_dict_is_caught(bench, saved, monkeypatch):
    trainer, sums = saved
    monkeypatch.setattr(trainer, "restore", lambda state: None)

    with pytest.raises(RunError, match="learning rate"):
        bench.cold_load(savers.Saver(bench.storage), trainer, "one", sums)


def test_files_that_hold_less_than_the_state_are_caught(bench, saved):
    state = saved[0].state()
    bench.check_size("one", state)

    with pytest.raises(RunError, match="would mislead"):
        bench.check_size("one", {"this rank": state, "another with the same keys": state})


def test_like_takes_a_node_s_share_and_the_tensor_count_of_a_checkpoint(bench, tmp_path):
    savers.Saver(bench.storage).save(bench.trainer(share=8, layers=5), "theirs")

    setup = set_up(Request.of(path="x", like=tmp_path / "theirs", gpus=16), 1, 2, ())

    assert setup.size_bytes == pytest.approx(4e6, rel=0.06)  # Each tensor has a header.
    assert setup.layers in (5, 6)


@pytest.mark.parametrize("mode", ["torch-save", "dcp-sync"])
def test_steps_in_bf16_as_on_a_gpu_leave_a_state_that_restores(bench, monkeypatch, mode):
    monkeypatch.setattr(bench.world, "on_gpu", True)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda device: None)
    monkeypatch.setattr("goodput.calibrate.trainer._GPU_TOKENS", 8)

    samples = measure_mode(bench, mode).mode

    assert samples.size_bytes == pytest.approx(bench.size_bytes, rel=0.02)  # Still fp32.


def test_a_spent_allowance_leaves_one_sample(bench):
    late = Bench(**vars(bench) | {"allowance_s": 0.0})

    assert (list(bench.repeats("save")), list(late.repeats("save"))) == ([1, 2], [1])


@pytest.mark.slow
def test_a_stager_that_closes_itself_as_in_torch_2_11_is_replaced(bench, monkeypatch):
    stage = DefaultStager._stage

    def stage_and_close(self, *arguments, **keywords):
        staged = stage(self, *arguments, **keywords)
        self._state_dict_stager.close()
        return staged

    monkeypatch.setattr(DefaultStager, "_stage", stage_and_close)
    monkeypatch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)

    samples = measure_mode(bench, "dcp-async-pinned").mode

    assert "BlockingAsyncStager" in samples.staging and len(samples.saves) == 3


@pytest.mark.slow
@pytest.mark.skipif(not savers.default_stager_is_reusable(), reason="this torch's is not")
def test_a_reused_stager_saves_each_step_s_own_values(bench, monkeypatch):
    saver = savers.AsyncSaver  # By thread here: a saving process would outlive the test.
    monkeypatch.setattr(
        savers, "AsyncSaver", lambda *a, **k: saver(*a, **k | {"by_process": False})
    )

    samples = measure_mode(bench, "dcp-async-pinned").mode

    assert "DefaultStager" in samples.staging and len(samples.saves) == 3


def test_eviction_empties_the_page_cache(tmp_path):
    if file_system_of(str(tmp_path)) not in ("ext4", "xfs"):
        pytest.skip("needs a file system that is known to let go of its pages")
    (path := tmp_path / "file").write_bytes(os.urandom(4 << 20))

    assert cached_bytes(path) > 2 << 20
    assert evict(path) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs glibc")
def test_a_save_gets_new_pages_where_a_step_reuses_them():
    script = """
import resource
from goodput.calibrate.allocator import new_pages, reuse_pages
def faults():
    before = resource.getrusage(0).ru_minflt
    blocks = [b"x" * (n << 20) for n in (1, 1, 1, 1)]
    return resource.getrusage(0).ru_minflt - before
reuse_pages(), faults()
with new_pages():
    print(faults())
print(faults())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    in_a_save, in_a_step = map(int, done.stdout.split())

    pages = (4 << 20) // resource.getpagesize()
    assert in_a_save >= 0.9 * pages and in_a_step < 0.1 * pages


def test_an_nccl_error_is_told_by_its_cause():
    error = dist.DistBackendError(
        "NCCL error in: NCCLUtils.cpp:1, unhandled system error\nncclSystemError: a call failed\n"
        "Last error:\nNo room for a shared memory segment\n"
    )

    assert one_line(error) == "DistBackendError: No room for a shared memory segment"


def test_writers_double_within_a_node_and_then_by_nodes():
    assert writer_counts(ranks=30, ranks_per_node=6) == [1, 2, 4, 6, 12, 24, 30]
