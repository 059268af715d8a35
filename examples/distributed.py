"""Train one model in two processes with DistributedDataParallel. On one machine:

GLOO_SOCKET_IFNAME=lo torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/distributed.py

The loopback interface is `lo0` on macOS. Each process takes its share of every batch, so the
weights end as they would in a single process.
"""

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import qgt


def train(wrap=lambda model: model, rank=0, ranks=1):
    """Learn to count modulo 16, and return the last loss and the circuit's angles."""
    torch.manual_seed(0)
    model = qgt.Transformer(16, scorer="hadamard", ffn="ansatz").double()
    wrapped, optimizer = wrap(model), torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(30):
        ids = ((torch.randint(16, (8, 1)) + torch.arange(9)) % 16)[rank::ranks]
        loss = torch.nn.functional.cross_entropy(wrapped(ids[:, :-1]).mT, ids[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss.item(), model.blocks[0].ffn.angles.detach()


if __name__ == "__main__":
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    loss, angles = train(DistributedDataParallel, rank, dist.get_world_size())
    dist.destroy_process_group()
    difference = (angles - train()[1]).abs().max()
    print(f"Rank {rank}: loss {loss:.3f}; angles differ from one process's by {difference:.1e}")
