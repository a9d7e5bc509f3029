"""Writes the embeddings that piqt's encoder is tested against, from the Python original.

pip install sentence-transformers; python tests/make_sentences.py > tests/data/sentences.json
"""

import json

from sentence_transformers import SentenceTransformer

SENTENCES = [
    "pick up the apple",
    "shove the tin can towards the left",
    "Put the CAFÉ's crème-brûlée ON the plate, please!",
    "把苹果放在盘子里 🍎\tunpronounceablewordxyz 3.14",
    "a",
    "slide the sponge a little to the left, and then " * 20,
]

embeddings = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(SENTENCES).tolist()
print(json.dumps({text: [round(x, 6) for x in row] for text, row in zip(SENTENCES, embeddings, strict=True)}))
