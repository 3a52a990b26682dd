"""Score a CSV file's `sentence` column with transformers in float32: MODEL FILE prints each token's bits.

It runs in an environment of its own, since PyTorch is not a dependency.
"""

import csv
import json
import math
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

BATCH_SIZE = 16

tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32).eval()
with Path(sys.argv[2]).open(encoding="utf-8", newline="") as file:
    texts = [row["sentence"] for row in csv.DictReader(file)]
sequences = [
    [model.config.bos_token_id, *ids] for ids in tokenizer(texts, add_special_tokens=False).input_ids
]
order, bits = sorted(range(len(texts)), key=lambda index: len(sequences[index])), {}
with torch.inference_mode():
    for start in range(0, len(order), BATCH_SIZE):
        batch = order[start : start + BATCH_SIZE]
        ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(sequences[index]) for index in batch], True)
        log_probabilities = (
            model(ids[:, :-1], use_cache=False).logits.log_softmax(-1).gather(2, ids[:, 1:, None])
        )
        for index, row in zip(batch, log_probabilities[..., 0] / -math.log(2), strict=True):
            bits[index] = row[: len(sequences[index]) - 1].tolist()
print(json.dumps([bits[index] for index in range(len(texts))]))
