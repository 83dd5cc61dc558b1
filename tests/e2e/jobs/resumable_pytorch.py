"""A PyTorch trainer that resumes from $RANKTAPE_SCRATCH, and forgets the parts that it is told."""

import os
import sys

import torch

torch.manual_seed(0)
path = os.environ["RANKTAPE_SCRATCH"] + "/ckpt.pt"
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.Adam(model.parameters(), 0.1)
state = {"step": 0}
if os.path.exists(path):
    state = torch.load(path)  # loads
    # A step without gradients, as torch.distributed.checkpoint takes before it loads.
    optimizer.step()
    model.load_state_dict(state["model"])
    if "optimizer" not in sys.argv:
        optimizer.load_state_dict(state["optimizer"])
    if "random" not in sys.argv:
        torch.set_rng_state(state["random"])
for step in range(state["step"], 6):
    optimizer.param_groups[0]["lr"] = 0.1 / (1 + step - ("schedule" in sys.argv) * state["step"])
    optimizer.zero_grad()
    model(torch.randn(4)).square().sum().backward()
    optimizer.step()
    if step % 2 == 1:
        saved = {"step": step + 1, "random": torch.get_rng_state()}
        saved |= {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(saved, path + ".tmp")
        os.replace(path + ".tmp", path)
