"""The checks of lab3 that run on ranks accept other right answers, and name likely mistakes."""

import os
import subprocess
import sys

import pytest
from lab_sources import LABS, import_from_lab
from rank_answers import Answer, mistake, observed
from support import program

pytestmark = [pytest.mark.slow, pytest.mark.thorough]

RING_BY_CARRYING = """
def reduce_scatter(chunks, rank):
    carried = chunks[rank - 1]
    for back in range(2, len(chunks) + 1):
        carried = pass_on(carried) + chunks[(rank - back) % len(chunks)]
    chunks[rank][:] = carried
"""
RING_BY_INDEX = """
def all_gather(chunks, rank):
    for step in range(len(chunks) - 1):
        chunks[rank - step - 1][:] = pass_on(chunks[rank - step])
"""
STRIDED_SLICES = """
def train(model, optimizer, batches, micro_batches):
    rank, ranks, wrapped = dist.get_rank(), dist.get_world_size(), DistributedDataParallel(model)
    for x, y in batches:
        *early, last = zip(x[rank::ranks].chunk(micro_batches), y[rank::ranks].chunk(micro_batches))
        with wrapped.no_sync():
            for pair in early:
                wrapped(*pair).backward()
        wrapped(*last).backward()
        for each in model.parameters():
            each.grad /= micro_batches
        optimizer.step()
        optimizer.zero_grad()
"""
COUNTING_AVERAGER = """
def on_gradient(self, parameter):
    self.ready.add(parameter)
    while len(self.in_flight) < len(self.buckets) and set(bucket := self.buckets[len(self.in_flight)]) <= self.ready:
        flat = torch.cat([each.grad.view(-1) for each in bucket]) / dist.get_world_size()
        self.in_flight.append((dist.all_reduce(flat, async_op=True), flat))
def finish(self):
    for bucket, (work, flat) in zip(self.buckets, self.in_flight):
        work.wait()
        for each in bucket:
            each.grad, flat = flat[: each.numel()].view(each.shape), flat[each.numel() :]
    self.ready, self.in_flight = set(), []
Averager.on_gradient, Averager.finish = on_gradient, finish
"""
PLAN_BY_SUMS = """
def plan(parameters, cap):
    buckets = [[parameters[-1]]]
    for each in parameters[-2::-1]:
        buckets[-1].append(each) if sum(x.nbytes for x in [*buckets[-1], each]) <= cap else buckets.append([each])
    return buckets
"""
ZERO_WITH_A_COPY = {
    "[self.rank]\n": "[self.rank].clone().requires_grad_()\n",
    "), self.mine)": "), self.mine.detach())",
}
ZERO_BY_WHOLE_TENSORS = """
def step(self):
    whole = nn.functional.pad(torch.cat([each.grad.view(-1) for each in self.parameters]), (0, self.padding))
    self.mine.grad = torch.zeros_like(self.mine)
    dist.reduce_scatter_tensor(self.mine.grad, whole / self.ranks)
    self.optimizer.step()
    dist.all_gather_into_tensor(self.flat, self.mine.clone())
ShardedOptimizer.step = step
"""
ROW_BY_MATMUL = "RowParallel.forward = lambda self, x: self.bias + Join.apply(x @ self.weight.T)"
BIAS_ON_RANK_0 = """
RowParallel.forward = lambda self, x: Join.apply(functional.linear(x, self.weight, self.bias * (dist.get_rank() == 0)))
"""
PIPELINE_WITH_A_QUEUE = """
def run(stage, order, inputs, targets, activations, gradients):
    import torch
    queue = []
    for kind, m in order:
        if kind == "F":
            x = inputs[m] if stage.is_first else activations.receive().requires_grad_(True)
            queue.append((x, stage(x)))
            stage.is_last or activations.send(queue[-1][1].detach())
            continue
        x, y = queue.pop(0)
        total = cross_entropy(y, targets[m]) / len(inputs) if stage.is_last else torch.sum(y * gradients.receive())
        total.backward()
        stage.is_first or gradients.send(x.grad)
"""
HALO_IN_TURNS = """
def exchange(strip, rank, ranks):
    for step, edge, halo in ((1, -2, 0), (-1, 1, -1)):
        if rank - step in range(ranks):
            dist.recv(strip[halo], rank - step)
        if rank + step in range(ranks):
            dist.send(strip[edge], rank + step)
"""
HALO_BY_GATHERING = """
def exchange(strip, rank, ranks):
    edges = [strip[[1, -2]] for _ in range(ranks)]
    dist.all_gather(edges, strip[[1, -2]])
    if rank > 0:
        strip[0] = edges[rank - 1][1]
    if rank < ranks - 1:
        strip[-1] = edges[rank + 1][0]
"""
SEED = "step * dist.get_world_size() + dist.get_rank()"
BY_HAND = "model(inputs, targets).backward(); [dist.all_reduce(each.grad) for each in model.parameters()]"

RIGHT = [
    Answer("ring", RING_BY_CARRYING),
    Answer("ring", RING_BY_INDEX),
    Answer("data_parallel", STRIDED_SLICES),
    Answer("data_parallel", edits={"Parallel(model)": "Parallel(model, bucket_cap_mb=0.01)"}),
    Answer("buckets", COUNTING_AVERAGER),
    Answer("buckets", PLAN_BY_SUMS),
    Answer("zero", edits=ZERO_WITH_A_COPY),
    Answer("zero", ZERO_BY_WHOLE_TENSORS),
    Answer("tensor_parallel", ROW_BY_MATMUL),
    Answer(
        "tensor_parallel", edits={"return x\n": "return x.clone()\n", "= whole.bias": "= nn.Parameter(whole.bias.data)"}
    ),
    Answer("pipeline", PIPELINE_WITH_A_QUEUE),
    Answer("pipeline", edits={" / len(targets)": "", "None if stage": "y.new_tensor(1 / len(inputs)) if stage"}),
    Answer("halo", HALO_IN_TURNS),
    Answer("halo", HALO_BY_GATHERING),
    Answer("mended", edits={SEED: "1000 * dist.get_rank() + step"}),
    Answer("mended", edits={"parallel(inputs, targets).backward()": BY_HAND}),
]
WRONG = [
    mistake("ring", {".add_(": ".add("}, "in place"),
    mistake("ring", {".add_(": ".copy_("}, "No chunk holds a whole sum"),
    mistake("ring", {"in range(1, ranks)": "in range(ranks - 1)"}, "not in chunks"),
    mistake("ring", {".copy_(": ".add_("}, "all_gather is wrong"),
    mistake("ring", {"range(1, len(chunks))": "range(1, len(chunks) + 1)"}, "sent 1.75 times"),
    mistake("data_parallel", {"[rank]": "[0]"}, "its own slice"),
    mistake("data_parallel", {"index < micro_batches - 1": "True"}, "Nothing was exchanged"),
    mistake("data_parallel", {"index < micro_batches - 1": "False"}, "sent 3 times"),
    mistake("data_parallel", {" / micro_batches": ""}, "too large"),
    mistake("data_parallel", {" / micro_batches": " / micro_batches / ranks"}, "too small"),
    mistake("data_parallel", {"in batch)\n        optimizer.zero_grad()": "in batch)"}, "zero_grad"),
    mistake("buckets", {"reversed(parameters)": "parameters"}, "from the last parameter"),
    mistake("buckets", {"return buckets": "return buckets[:-1]"}, "last bucket lost"),
    mistake("buckets", {"nbytes > room": "nbytes >= room"}, "as far as the cap allows"),
    mistake("buckets", {"flat /= dist.get_world_size()": ""}, "we want a mean"),
    mistake("buckets", {"parameter.grad.copy_(piece.view_as(parameter))": "pass"}, "copy its result back"),
    mistake("buckets", {"self.in_flight.clear()": "", "work.wait()": "work.wait(); flat = flat.clone()"}, "must empty"),
    mistake("buckets", {"self.ready.clear()": ""}, "clear self.ready"),
    mistake("buckets", {"async_op=True)": "async_op=True); work.wait()  # blocks"}, "waits"),
    mistake("zero", {"self.mine.grad /= self.ranks": ""}, "we want a mean"),
    mistake("zero", {"dist.all_gather(": "print("}, "Only one slice"),
    mistake("zero", {"self.optimizer.step()": "", "dist.all_gather(": "print("}, "No weight changed"),
    mistake(
        "zero",
        {"self.optimizer.step": "dist.all_reduce(whole.clone()); self.optimizer.step"},
        "twice",
    ),
    mistake("tensor_parallel", {"whole.weight, 1": "whole.weight, 0"}, "RowParallel keeps the wrong part"),
    mistake("tensor_parallel", {"self.weight)) + self.bias": "self.weight, self.bias))"}, "Add it once"),
    mistake("tensor_parallel", {"return summed(term)": "return term"}, "add up the terms"),
    mistake("tensor_parallel", {"return gradient": "return summed(gradient)"}, "too large"),
    (Answer("tensor_parallel", BIAS_ON_RANK_0), "bias gets a wrong gradient"),
    mistake("tensor_parallel", {"Fork.apply(x)": "x"}, "use Fork"),
    mistake("tensor_parallel", {"my_part(whole.weight, 0)": "whole.weight.chunk(4)[dist.get_rank()]"}, "not learn"),
    mistake("tensor_parallel", {"my_part(whole.bias, 0)": "whole.bias.data.chunk(4)[dist.get_rank()]"}, "with my_part"),
    mistake("pipeline", {"kept.pop(m)": "kept[m]"}, "Let each go"),
    mistake("halo", {"request.wait()": "pass"}, "Call wait"),
    mistake("pipeline", {" / len(targets)": ""}, "wrong size"),
    mistake("pipeline", {"kept.pop(m)": "kept.popitem()[1]"}, "the same micro-batch"),
    mistake("pipeline", {"in order:": "in sorted(order, key=lambda each: each[0] == 'B'):"}, "in the order"),
    mistake("halo", {"strip[edge]": "strip[halo].clone()"}, "not filled"),
    mistake("halo", {"if 0 <= neighbour < ranks": "if (neighbour := neighbour % ranks) >= 0"}, "not joined"),
    mistake("halo", {"1, 0), (rank + 1, -2": "-2, 0), (rank + 1, 1"}, "the right way"),
    mistake("mended", {SEED: "step"}, "same batch"),
    mistake("mended", {SEED: "step + dist.get_rank()"}, "comes again"),
    mistake("mended", {"parallel(inputs": "parallel.module(inputs"}, "drift apart"),
    mistake("mended", {".backward()": ""}, "backward pass"),
    mistake("mended", {"optimizer.zero_grad()": ""}, "gradient cleared"),
    mistake("mended", {").backward()": ").mul(dist.get_rank() > 0).backward()"}, "reach the backward pass"),
]


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    return observed("lab3", RIGHT + [answer for answer, _ in WRONG], tmp_path_factory.mktemp("ranks"))


@pytest.mark.parametrize("answer", RIGHT, ids=lambda answer: answer.name)
def test_a_right_answer_passes(judge, answer):
    assert judge(answer) is None


@pytest.mark.parametrize(("answer", "message"), WRONG, ids=[message for _, message in WRONG])
def test_a_mistake_is_named(judge, answer, message):
    with pytest.raises(AssertionError, match=message):
        judge(answer)


def test_the_halo_exchange_in_mpi_agrees_with_one_process(tmp_path):
    # An image has no ssh, which mpirun looks for unless it is told not to.
    env = os.environ | import_from_lab("lab3", "src.programs").MPI_SETTINGS | {"PATH": str(tmp_path)}
    command = [program("mpirun"), "-n", "3", sys.executable, "-B", "-m", "src.heat_mpi"]
    assert "3 MPI ranks agree" in subprocess.check_output(command, cwd=LABS / "lab3", env=env, text=True)
