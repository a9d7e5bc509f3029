"""Writes a tiny OWL-ViT with random weights, a picture, and what `transformers` makes of them.

pip install torch transformers pillow; python tests/make_owl.py tests/data/owl
"""

import json
import sys
from pathlib import Path

import torch
from PIL import Image
from tokenizers.pre_tokenizers import ByteLevel
from transformers import CLIPTokenizer, OwlViTConfig, OwlViTForObjectDetection, OwlViTImageProcessorPil

PHRASES = ["coke can", "A  7up CAN!", "cat's café"]
MERGES = [("c", "a"), ("ca", "n</w>"), ("c", "o"), ("k", "e</w>"), ("co", "ke</w>"), ("'", "s</w>"), ("u", "p</w>")]

folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
letters = sorted(ByteLevel.alphabet())
words = [*letters, *(f"{letter}</w>" for letter in letters), *map("".join, MERGES), "<|startoftext|>", "<|endoftext|>"]
vocab = {word: index for index, word in enumerate(words)}
(folder / "vocab.json").write_text(json.dumps(vocab))
(folder / "merges.txt").write_text("#version: 0.2\n" + "".join(f"{a} {b}\n" for a, b in MERGES))

torch.manual_seed(0)
tower = {"intermediate_size": 56, "num_hidden_layers": 2, "num_attention_heads": 2}
text = {**tower, "hidden_size": 12, "vocab_size": len(vocab), "max_position_embeddings": 32}
vision = {**tower, "hidden_size": 20, "image_size": 72, "patch_size": 8}
model = OwlViTForObjectDetection(OwlViTConfig(text_config=text, vision_config=vision, projection_dim=12)).eval()
for name, weight in model.named_parameters():
    spread = weight[0].numel() ** -0.5 if weight.dim() > 1 else 0.2
    weight.data = spread * torch.randn_like(weight) + ("norm" in name and name.endswith("weight"))
model.save_pretrained(folder)

# It shrinks along one side and grows along the other.
picture = Image.frombytes("RGB", (101, 37), bytes(torch.randint(256, (101 * 37 * 3,)).tolist()))
picture.save(folder / "picture.png")
exif = Image.Exif()
exif[0x0112] = 6
picture.save(folder / "on its side.jpg", exif=exif)

tokens = CLIPTokenizer(vocab=vocab, merges=MERGES, pad_token="Ā")(PHRASES, padding=True, return_tensors="pt")
tokens["input_ids"] *= tokens["attention_mask"]
pixels = OwlViTImageProcessorPil(size={"height": 72, "width": 72})(picture, return_tensors="pt")
output = model(**tokens, **pixels)
rows = {"boxes": output.pred_boxes[0].tolist(), "logits": output.logits[0].tolist()}
rounded = {key: [[round(value, 6) for value in row] for row in values] for key, values in rows.items()}
(folder / "expected.json").write_text(json.dumps({"phrases": PHRASES, **rounded}))
