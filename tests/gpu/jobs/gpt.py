"""GPT-2 on random tokens, as people train it: in bf16, under DDP and torch.compile."""

import torch
import torch.distributed as dist
from meeting import DEVICE, FOLDER, RANK, RANKS, STEPS
from transformers import GPT2Config, GPT2LMHeadModel


class Trainer:
    def __init__(self, *, is_small: bool = False, is_compiled: bool = False) -> None:
        config = GPT2Config(use_cache=False)
        if is_small:
            config.update({"n_layer": 1, "n_embd": 24, "vocab_size": 64})
        self.tokens = torch.randint(config.vocab_size, (1, 16 if is_small else 256), device="cuda")
        self.model = torch.nn.parallel.DistributedDataParallel(GPT2LMHeadModel(config).cuda())
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-4, fused=True)
        if is_compiled:
            self.model.compile()

    def step(self) -> float:
        with torch.autocast("cuda", torch.bfloat16):
            loss = self.model(self.tokens, labels=self.tokens).loss
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item()


def join(store: str = "store") -> None:
    torch.cuda.set_device(DEVICE)
    method = f"file://{FOLDER}/{store}"
    dist.init_process_group("nccl", init_method=method, rank=RANK, world_size=RANKS)


if __name__ == "__main__":
    join()
    trainer = Trainer(is_compiled=True)
    losses = [trainer.step() for _ in range(2 * STEPS)]
    assert losses[-1] < losses[0], losses
    dist.destroy_process_group()
