"""Predict from an exported table model, with nothing but ONNX Runtime and NumPy."""

import json
import unicodedata

import numpy as np
import onnxruntime


def code_points(texts):
    rows = [[ord(c) for c in unicodedata.normalize("NFKC", text).lower()] for text in texts]
    length = max(1, *map(len, rows))
    return np.array([row + [0] * (length - len(row)) for row in rows], np.int32)


def predict(path, columns):
    """Return the labels and probabilities for a dict of columns, in which None is a gap."""
    session, feed = onnxruntime.InferenceSession(path), {}
    for name, role in json.loads(session.get_modelmeta().custom_metadata_map["roles"]).items():
        if role == "number":
            feed[name] = np.array(columns[name], np.float64)
        else:
            cells = ["" if cell is None else str(cell).strip() for cell in columns[name]]
            feed[name] = code_points(cells) if role == "text" else np.array(cells, object)
    return session.run(None, feed)
