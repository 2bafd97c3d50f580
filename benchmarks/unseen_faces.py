"""The CHMRF on faces and a network that were not paired when its form or its weights were chosen.

python benchmarks/unseen_faces.py

Each set of small grey pictures is enlarged, searched by YuNet, and described by MobileFaceNet, as photos.
"""

import numpy as np
from accuracy import average_linkage, row
from tracks_data import DATA, Case, people_in, print_head

import chmrf_pgm as pgm
from chmrf_pgm.video.embedders import OnnxEmbedder
from chmrf_pgm.video.opencv import cv2
from chmrf_pgm.video.yunet import YuNet

SETS = {"cmu_faces": "gray", "umist": "gray32", "notting_hill": "gray60"}


def photos(name: str) -> Case:
    """The surest face of each picture that has one."""
    stored, weights = np.load(DATA / "faces" / f"{name}.npz"), DATA / "weights"
    detector = YuNet(weights / "yunet_s_640_640.onnx")
    embedder = OnnxEmbedder(weights / "mobilefacenet.onnx", "arcface")
    found = []
    for grey, identity in zip(stored[SETS[name]], stored["identity"], strict=True):
        image = cv2.cvtColor(np.pad(cv2.resize(grey, (160, 160)), 48, "edge"), cv2.COLOR_GRAY2RGB)
        if len(faces := detector.detect(image)):
            best = int(faces.confidence.argmax())
            found.append((faces.box[best], embedder.embed(image, faces[best : best + 1])[0], identity))
    box, feature, truth = map(np.array, zip(*found, strict=True))
    number = np.arange(len(truth))
    return pgm.Tracklets(number, number, box, feature, shot=number), np.unique(truth, return_inverse=True)[1]


if __name__ == "__main__":
    loaded = {name: [photos(name)] for name in SETS}
    print_head("Accuracy, % (people found)", [*loaded, "mean"])
    row("CHMRF, no count", loaded, lambda _, case: pgm.CHMRF().fit(case[0]).labels, counts=True)
    row("average linkage, no count", loaded, average_linkage(False), counts=True)
    row("CHMRF, count given", loaded, lambda _, case: pgm.CHMRF(people_in(case[1])).fit(case[0]).labels)
    row("average linkage, count given", loaded, average_linkage(True))
