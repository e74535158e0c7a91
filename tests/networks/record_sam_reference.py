"""Write sam_reference.npz with the SamModel of transformers, which is not a dependency of the project."""

from pathlib import Path

import numpy as np
import torch
from skimage import data
from transformers import SamModel

IMAGE = data.astronaut().repeat(2, axis=0).repeat(2, axis=1)
POINTS = np.array([[230, 450], [700, 300], [20, 1000]])  # row, column
WINDOW_POINT = np.array([130, 165])  # in the tile


def normalize_image(image):
    normalized = (image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return torch.tensor(normalized).float().permute(2, 0, 1)[None]


def encode_tile(encoder, tile):
    """Run `encoder` on a tile below 1024 px, after cropping its position tables in place."""
    row_count, column_count = tile.shape[0] // 16, tile.shape[1] // 16
    encoder.patch_embed.image_size = tile.shape[:2]
    encoder.pos_embed.data = encoder.pos_embed[:, :row_count, :column_count]
    for layer in encoder.layers:
        if layer.window_size == 0:
            layer.attn.rel_pos_h.data = layer.attn.rel_pos_h[64 - row_count : 63 + row_count]
            layer.attn.rel_pos_w.data = layer.attn.rel_pos_w[64 - column_count : 63 + column_count]
    return encoder(normalize_image(tile)).last_hidden_state


def decode_window(model, embeddings, point, origin, shape):
    """Decode `point` in a window moved to the center of a 64-token image. `origin` and `shape` are in tokens."""
    (top, left), (row_count, column_count) = origin, shape
    center_top, center_left = (64 - row_count) // 2, (64 - column_count) // 2
    row, column = point + 16 * np.array([center_top - top, center_left - left])
    prompt, no_mask = model.prompt_encoder(torch.tensor([[[[column, row]]]]).float(), torch.ones(1, 1, 1), None, None)
    positions = model.get_image_wide_positional_embeddings()
    logits, predicted_ious = model.mask_decoder(
        embeddings[..., top : top + row_count, left : left + column_count],
        positions[..., center_top : center_top + row_count, center_left : center_left + column_count],
        prompt,
        no_mask[..., :row_count, :column_count],
        multimask_output=True,
    )
    return logits[0].numpy(), predicted_ious[0].numpy()


model = SamModel.from_pretrained("facebook/sam-vit-base").eval()
with torch.no_grad():
    embeddings = model.get_image_embeddings(normalize_image(IMAGE))
    output = model(image_embeddings=embeddings, input_points=torch.tensor(POINTS).flip(1).float()[None, :, None])
    tile_embeddings = encode_tile(model.vision_encoder, IMAGE[100:356, 200:504])
    square_logits, square_ious = decode_window(model, tile_embeddings, WINDOW_POINT, (3, 5), (10, 10))
    cropped_logits, cropped_ious = decode_window(model, tile_embeddings, WINDOW_POINT, (0, 1), (16, 18))
np.savez(
    Path(__file__).with_name("sam_reference.npz"),
    points=POINTS,
    embeddings=embeddings[0].permute(1, 2, 0)[::9, ::9].numpy(),
    logits=output.pred_masks[0, :, :, ::7, ::7].numpy(),
    predicted_ious=output.iou_scores[0].numpy(),
    tile_embeddings=tile_embeddings[0].permute(1, 2, 0)[::3, ::3].numpy(),
    window_point=WINDOW_POINT,
    square_logits=square_logits[..., ::3, ::3],
    square_ious=square_ious,
    cropped_logits=cropped_logits[..., ::3, ::3],
    cropped_ious=cropped_ious,
)
