"""The five modes: how each saves a trainer's state, and loads it again."""

import os
import socket
from concurrent.futures import Future
from typing import Any, cast

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.staging import (
    AsyncStager,
    BlockingAsyncStager,
    DefaultStager,
    StagingOptions,
)
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_state_dict,
    set_model_state_dict,
    set_optimizer_state_dict,
)
from torch.distributed.checkpoint.state_dict_saver import AsyncCheckpointerType

from goodput.formats.fields import ModeName

from .storage import Storage
from .trainer import Trainer
from .world import TIMEOUT, World


class Saver:
    """`dcp.save` and `dcp.load`."""

    staging: str | None = None

    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    def save(self, trainer: Trainer, name: str) -> Future[Any] | None:
        """Return once training may go on, with the write that is still in flight, if any."""
        dcp.save(trainer.state(), storage_writer=self.storage.writer(name))
        return None

    def load(self, trainer: Trainer, name: str) -> None:
        """Restore the model and the optimizer."""
        state = trainer.state()
        dcp.load(state, storage_reader=self.storage.reader(name))
        trainer.restore(state)


class GatheringSaver(Saver):
    """`torch.save` on rank 0. Without the gather it would write that rank's shard alone."""

    def save(self, trainer: Trainer, name: str) -> None:
        whole = StateDictOptions(full_state_dict=True, cpu_offload=True)
        model, optimizer = get_state_dict(trainer.model, trainer.optimizer, options=whole)
        if trainer.world.rank == 0:
            with self.storage.create(name) as stream:
                torch.save({"model": model, "optimizer": optimizer}, stream)

    def load(self, trainer: Trainer, name: str) -> None:
        state: dict[str, Any] = {"model": {}, "optimizer": {}}
        if trainer.world.rank == 0:
            with self.storage.open(name) as stream:  # With mmap=True nothing would be read yet.
                state = torch.load(stream, map_location="cpu", weights_only=True)
        # set_state_dict would take the other ranks' empty dicts to mean "no model".
        options = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
        set_model_state_dict(trainer.model, state["model"], options=options)
        set_optimizer_state_dict(
            trainer.model, trainer.optimizer, state["optimizer"], options=options
        )


class AsyncSaver(Saver):
    """`dcp.async_save`. The copy to host memory blocks, so no step can change what is saved."""

    def __init__(
        self, storage: Storage, world: World, *, by_process: bool, stager: AsyncStager | None = None
    ) -> None:
        super().__init__(storage)
        self._group = world.new_group()  # On a group that training also uses, the save hangs.
        self._stager = stager
        self._type = AsyncCheckpointerType.PROCESS if by_process else AsyncCheckpointerType.THREAD
        buffers = "new buffers"
        if stager:
            buffers = f"reused {'pinned ' * world.on_gpu}buffers ({type(stager).__name__})"
        self.staging = f"{buffers}, written by a {'process' if by_process else 'thread'}"
        self._meeting_point = _host_saving_processes(world) if by_process else None

    def save(self, trainer: Trainer, name: str) -> Future[Any]:
        writer = self.storage.writer(name)
        writer.per_thread_copy_ahead = 0  # As when the writer stages: nothing is left on the GPU.
        stager = self._stager or plain_stager()
        write = dcp.async_save(
            trainer.state(),
            storage_writer=writer,
            process_group=self._group,
            async_checkpointer_type=self._type,
            async_stager=stager,
        )
        assert isinstance(write, Future), "only background staging returns something else"
        if stager is not self._stager:
            write.add_done_callback(lambda _: stager.close())  # Or its copy would linger.
        return write


def saver_for(mode: ModeName, storage: Storage, world: World) -> Saver:
    """The saver of one mode. Every rank has to ask for it."""
    if mode == "torch-save":
        return GatheringSaver(storage)
    if mode == "dcp-sync":
        return Saver(storage)
    if mode != "dcp-async-pinned":
        return AsyncSaver(storage, world, by_process=mode == "dcp-async-process")
    if default_stager_is_reusable():
        options = StagingOptions(
            use_pinned_memory=world.on_gpu,
            use_shared_memory=True,
            use_async_staging=False,
            use_non_blocking_copy=world.on_gpu,
        )
        return AsyncSaver(storage, world, by_process=True, stager=DefaultStager(options))
    # These buffers are not shared, and sending them to a process would move and so unpin them.
    stager = BlockingAsyncStager(cache_staged_state_dict=True)
    return AsyncSaver(storage, world, by_process=False, stager=stager)


def plain_stager() -> DefaultStager:
    """What `async_save` uses when given only a path: blocking, unpinned, new buffers."""
    return DefaultStager(StagingOptions(False, False, False, False))


def default_stager_is_reusable() -> bool:
    """Whether `DefaultStager` keeps its buffers. torch 2.11's closes itself after each save."""
    stager, state = plain_stager(), {"tensor": torch.ones(8), "type": float}
    try:
        first, second = (cast(dict[str, Any], stager.stage(state))["tensor"] for _ in range(2))
    except KeyError:
        return False
    return bool(first.data_ptr() == second.data_ptr())


def _host_saving_processes(world: World) -> dist.Store | None:
    """Have DCP's saving processes meet at a new store, on loopback where there is one node.

    Left alone they listen on every interface, at a port that another process may take first.
    """
    one_node = world.ranks == world.ranks_per_node
    host = "127.0.0.1" if one_node else os.environ["MASTER_ADDR"]
    store = None
    if world.rank == 0 and one_node:
        listener = socket.create_server((host, 0))
        port = listener.getsockname()[1]
        store = dist.TCPStore(
            host, port, is_master=True, timeout=TIMEOUT, master_listen_fd=listener.detach()
        )
    elif world.rank == 0:
        store = dist.TCPStore(host, 0, is_master=True, timeout=TIMEOUT)
    port = world.gathered(store.port if store else 0)[0]
    os.environ.update(DCP_USE_PREFIX_STORE="1", MASTER_ADDR=host, MASTER_PORT=str(port))
    return store
