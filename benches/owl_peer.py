"""Compares `piqt locate` with OWL-ViT in `transformers`: every patch's box and logits, and the times.

pip install torch transformers pillow
python benches/owl_peer.py PHOTO... [--phrases "coke can,cup"] [--detector FOLDER] [--threads N]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageOps
from transformers import AutoTokenizer, OwlViTForObjectDetection, OwlViTImageProcessorPil

TOLERANCE = 1e-3
REPEATS = 3

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("photos", nargs="+", type=Path)
parser.add_argument("--phrases", default="coke can,a cup of coffee,human face,cat's eye")
parser.add_argument("--detector")
parser.add_argument("--threads", type=int, default=os.cpu_count())
parser.add_argument("--piqt", default="target/release/piqt")
parser.add_argument("--once", action="store_true", help="only run the peer on the first photo, as a command would")
args = parser.parse_args()
phrases = args.phrases.split(",")

torch.set_num_threads(args.threads)
source = args.detector or "google/owlvit-base-patch32"
model = OwlViTForObjectDetection.from_pretrained(source).eval()
tokenizer, processor = AutoTokenizer.from_pretrained(source), OwlViTImageProcessorPil.from_pretrained(source)


def upright(photo: Path) -> Image.Image:
    return ImageOps.exif_transpose(Image.open(photo)).convert("RGB")


@torch.inference_mode()
def theirs(image: Image.Image) -> Any:
    return model(**tokenizer(phrases, padding=True, return_tensors="pt"), **processor(image, return_tensors="pt"))


def ours(photo: Path) -> Any:
    command = [args.piqt, "locate", photo, *phrases, "--raw", f"--threads={args.threads}"]
    return json.loads(subprocess.check_output(command + ([f"--detector={source}"] if args.detector else [])))


def errors(got: Any, expected: Any) -> list[float]:
    pairs = (got["boxes"], expected.pred_boxes), (got["logits"], expected.logits)
    return [float((torch.tensor(own) - other[0]).abs().max()) for own, other in pairs]


def seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


first = upright(args.photos[0])
theirs(first)
if args.once:
    sys.exit()

worst = 0.0
for photo in args.photos:
    expected, note = theirs(upright(photo)), ""
    boxes, logits = errors(ours(photo), expected)
    if Image.open(photo).format != "PNG":
        # The format leaves a decoder some freedom, so the models are compared on Pillow's pixels too.
        note = f"; with each side's own decoder, {boxes:.1e} and {logits:.1e}"
        with tempfile.TemporaryDirectory() as folder:
            upright(photo).save(decoded := Path(folder, "photo.png"))
            boxes, logits = errors(ours(decoded), expected)
    worst = max(worst, boxes, logits)
    print(f"{photo.name}: boxes differ by up to {boxes:.1e}, and logits by {logits:.1e}{note}")

own = statistics.median(ours(args.photos[0])["seconds"] for _ in range(REPEATS))
print(f"from pixels to boxes: piqt {own:.2f} s, transformers {seconds(lambda: theirs(first)):.2f} s")
whole = seconds(lambda: subprocess.run([sys.executable, *sys.argv, "--once"], check=True, capture_output=True))
print(f"the whole command: piqt {seconds(lambda: ours(args.photos[0])):.2f} s, transformers {whole:.2f} s")
sys.exit(worst > TOLERANCE)
