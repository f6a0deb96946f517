"""python -m benchmarks.embeddings FOLDER: writes FOLDER/sentences.npy, for `--data FOLDER`.

It embeds WordNet's definitions (Debian's `wordnet-base`) with all-MiniLM-L6-v2, in a few minutes.
It needs onnxruntime, tokenizers<1 and huggingface_hub.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"  # the ONNX form of sentence-transformers/all-MiniLM-L6-v2
COUNT, BATCH = 25_000, 64


def definitions():
    files = sorted(Path("/usr/share/wordnet").glob("data.*"))
    lines = [line for file in files for line in file.read_text().splitlines() if " | " in line]
    return sorted({line.partition(" | ")[2].partition(";")[0].strip() for line in lines})


def embedded(sentences):
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)
    order = np.argsort([len(tokenizer.encode(sentence)) for sentence in sentences])  # for less padding
    vectors = np.empty((len(sentences), 384), np.float32)
    for rows in np.array_split(order, len(order) // BATCH):
        tokens = tokenizer.encode_batch([sentences[row] for row in rows])
        ids, mask = np.array([t.ids for t in tokens]), np.array([t.attention_mask for t in tokens])
        states = model.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        vectors[rows] = (states * mask[:, :, None]).sum(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


if __name__ == "__main__":
    chosen = np.random.default_rng(0).choice(definitions(), COUNT, replace=False).tolist()
    np.save(Path(sys.argv[1], "sentences.npy"), embedded(chosen))
