"""What is decided before any rank starts."""

import subprocess
import sys

import pytest

from goodput.calibrating import checks
from goodput.calibrating.machine import Gpu
from goodput.calibrating.places import Place, parse_places
from goodput.calibrating.request import Request, choose_ranks, list_cases, set_up
from goodput.calibrating.seat import Seat, find_seat
from goodput.errors import InputError
from tests.support import run_goodput

NODE = [Gpu("H100", 80 * 10**9)] * 8
DISK = Place("disk", "/disk", "ext4")


def request(**flags):
    return Request.of(path="x", **flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"size": "2"}, "--size: '2' needs a unit"),
        ({"size": "1GB", "parameters": "7B"}, "--size and --parameters each set the size"),
        ({"parameters": "70B"}, "--parameters needs --gpus"),
        ({"gpus": 8}, "give --ranks"),
        ({"ranks": 0}, "--ranks: 0 is not allowed"),
        ({"ranks": 1000}, "--ranks: .* 64"),
        ({"budget": "2"}, "--budget: 2 has no unit"),
        ({"only": ["dcp-synk"]}, "--only: .*Did you mean dcp-sync"),
        ({"only": "sweep"}, "--only: name at least one mode"),
        ({"device": "tpu"}, "--device: 'tpu' is not allowed"),
    ],
)
def test_a_wrong_flag_is_named(flags, message):
    with pytest.raises(InputError, match=message):
        request(**flags)


def test_the_command_refuses_with_exit_code_2_and_writes_nothing(tmp_path):
    done = run_goodput("calibrate", "--path", "new", "--size", "1kB", expect=2, cwd=tmp_path)

    assert "too small to time" in done.stderr
    assert not list(tmp_path.iterdir())


def test_the_supervisor_imports_nothing_heavy():
    heavy = {"torch", "numba", "simpy", "streamlit", "numpy"}
    script = "import sys, goodput.cli.main, goodput.calibrating.run; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert "goodput.calibrating.run" in done.stdout.split()
    assert not heavy & set(done.stdout.split())


@pytest.mark.parametrize("nodes", [1, 4])
def test_parameters_and_gpus_give_each_node_its_share(nodes):
    setup = set_up(request(parameters="70B", gpus=2048), nodes, 8, NODE)

    assert setup.size_bytes == nodes * 70e9 * 14 / 256
    assert setup.layers == 71


def test_every_gpu_is_used_and_no_more():
    assert choose_ranks(request(), Seat(), NODE) == 8
    assert choose_ranks(request(), Seat(), ()) == 2
    with pytest.raises(InputError, match="this one has 8"):
        choose_ranks(request(ranks=9), Seat(), NODE)
    with pytest.raises(InputError, match="finds no GPU"):
        choose_ranks(request(device="cuda"), Seat(), ())


def test_memory_refuses_the_run_or_rules_out_a_mode():
    setup = set_up(request(size="1TB"), 16, 8, NODE)  # 62.5 GB a node.

    checks.check_memory(setup, [DISK], 500e9)
    assert "of memory" in checks.unfit_modes(setup, [DISK], 500e9)["torch-save"]
    with pytest.raises(InputError, match="50 GB is free"):
        checks.check_memory(setup, [DISK], 50e9)
    with pytest.raises(InputError, match="on each GPU"):
        checks.check_memory(set_up(request(size="1TB"), 1, 8, NODE), [DISK], 1e15)


def test_targets_get_distinct_names():
    places = parse_places(["/a/ckpt.v2", "/b/ckpt.v2/", "fast=/raid", "s3://bucket/x"])

    assert [place.name for place in places] == ["ckpt-v2", "ckpt-v2-2", "fast", "s3"]
    assert (places[2].path, places[3].survives) == ("/raid", "cluster")


@pytest.mark.parametrize("path", ["", "gs://b/x", "s3:/b", "s3://key:secret@b/x", "s3://b/*"])
def test_a_wrong_path_is_refused_without_showing_keys(path):
    with pytest.raises(InputError) as refusal:
        parse_places([path])
    assert "secret" not in str(refusal.value)


def test_every_target_gets_its_first_modes_before_any_gets_a_study():
    store = Place("store", "/store", "lustre")

    cases = list_cases(request(only="restart,dcp-sync,torch-save"), [DISK, store])

    assert [f"{case.kind} {case.target}" for case in cases] == [
        *("dcp-sync disk", "dcp-sync store", "torch-save disk", "torch-save store"),
        *("prepare store", "restart store"),
    ]


@pytest.mark.parametrize(
    ("node_list", "host"),
    [("gpu[07-09,12],cpu1", "gpu07"), ("r[1-2]n[03,05]", "r1n03"), ("a,b", "a")],
)
def test_under_srun_the_nodes_meet_at_the_first(node_list, host):
    slurm = {"SLURM_STEP_NUM_NODES": "4", "SLURM_STEP_NUM_TASKS": "4", "SLURM_JOB_ID": "123456"}
    slurm |= {"SLURM_STEP_NODELIST": node_list, "SLURM_NODEID": "3"}

    seat = find_seat(slurm)

    assert (seat.rendezvous.host, seat.rendezvous.port, seat.leads) == (host, 23_456, False)
    with pytest.raises(InputError, match="--ntasks-per-node=1"):
        find_seat(slurm | {"SLURM_STEP_NUM_TASKS": "32"})
