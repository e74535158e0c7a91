"""Write reference.npz with the Dinov2Model of transformers, which is not a dependency of the project."""

from pathlib import Path

import numpy as np
import torch
from skimage import data
from transformers import Dinov2Model

model = Dinov2Model.from_pretrained("facebook/dinov2-small", attn_implementation="eager").eval()
image = (data.astronaut()[:448:8, :504:6] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
with torch.no_grad():
    out = model(torch.tensor(image).float().permute(2, 0, 1)[None], output_attentions=True, output_hidden_states=True)
    middle = model.encoder.layer[6].norm1(out.hidden_states[6])
np.savez(
    Path(__file__).with_name("reference.npz"),
    tokens=out.last_hidden_state[0, 1:].reshape(4, 6, -1).numpy(),
    middle=middle[0, 1:].reshape(4, 6, -1).numpy(),
    attention=out.attentions[-1][0, :, 0, 1:].mean(dim=0).reshape(4, 6).numpy(),
)
