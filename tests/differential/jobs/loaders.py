"""Trains from data loaders whose workers start in each way, and lets a worker fail."""

import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info


class Noisy(Dataset):
    def __init__(self, broken=False):
        self.broken = broken

    def __len__(self):
        return 8

    def __getitem__(self, index):
        if self.broken and index == 5:
            raise KeyError(index)
        worker = get_worker_info()
        return torch.randn(4) + index + (worker.id if worker else -1)


def train(loader):
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    for _ in range(2):
        for batch in loader:
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
    return model.weight.tolist()


if __name__ == "__main__":
    torch.manual_seed(0)
    print("none", train(DataLoader(Noisy(), 2, shuffle=True)))
    for method, workers, persistent in [("fork", 2, False), ("fork", 2, True), ("spawn", 1, True)]:
        options = {"multiprocessing_context": method, "persistent_workers": persistent}
        loader = DataLoader(Noisy(), 2, shuffle=True, num_workers=workers, **options)
        print(method, persistent, train(loader), flush=True)
    train(DataLoader(Noisy(broken=True), 2, num_workers=1, multiprocessing_context="fork"))
