"""What people do today with a folder of photos, as a plain script that knows nothing of us.

    python benchmarks/photos_peers.py probe SET
    python benchmarks/photos_peers.py finetune SET PIXELS
    python benchmarks/photos_peers.py embed PHOTO

The first two print their test error in percent. `SET` has the folders `{train,test}/CLASS/`.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

PROBED, FINETUNED = "facebook/dinov2-small", "microsoft/resnet-18"
EPOCHS = 10


def listing(folder: Path) -> tuple[list[Path], np.ndarray, np.ndarray]:
    """Returns the files, their classes as numbers, and which of them are for testing."""
    paths = [
        path for split in ("train", "test") for path in sorted(folder.glob(f"{split}/*/[!.]*"))
    ]
    labels = np.unique([path.parent.name for path in paths], return_inverse=True)[1]
    return paths, labels, np.array([path.parent.parent.name == "test" for path in paths])


def classifier():
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))


def probe_error(x: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> float:
    return 100 * (1 - classifier().fit(x[train], y[train]).score(x[test], y[test]))


def class_means(x: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> float:
    """Answers with the class whose mean embedding has the highest cosine."""
    classes = np.unique(y[train])
    means = np.stack([x[train][y[train] == label].mean(axis=0) for label in classes])
    scores = x[test] @ means.T / np.linalg.norm(means, axis=1)
    return 100 * float(np.mean(classes[scores.argmax(axis=1)] != y[test]))


def random_features(x: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> float:
    """Ridge on 10,000 random ReLU features, as in RanPAC (McDonnell, 2023) without its adapter."""
    from sklearn.linear_model import RidgeClassifierCV

    projection = np.random.default_rng(0).standard_normal((x.shape[1], 10_000), np.float32)
    learned, tested = (np.float64(x[rows] @ projection).clip(0) for rows in (train, test))
    ridge = RidgeClassifierCV(np.logspace(0, 9, 19)).fit(learned, y[train])
    return 100 * (1 - ridge.score(tested, y[test]))


def probe(folder: str) -> float:
    import torch
    from transformers import AutoImageProcessor, AutoModel

    paths, labels, is_test = listing(Path(folder))
    processor, model = AutoImageProcessor.from_pretrained(PROBED), AutoModel.from_pretrained(PROBED)
    parts = []
    for start in range(0, len(paths), 8):
        pictures = [Image.open(path).convert("RGB") for path in paths[start : start + 8]]
        with torch.inference_mode():
            parts.append(model(**processor(pictures, return_tensors="pt")).pooler_output.numpy())
    return probe_error(np.concatenate(parts), labels, ~is_test, is_test)


def finetune(folder: str, pixels: str) -> float:
    """Trains every weight with AdamW, in batches of 16, with a rate that rises and then falls."""
    import torch
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    torch.manual_seed(0)
    paths, labels, is_test = listing(Path(folder))
    processor = AutoImageProcessor.from_pretrained(FINETUNED, size={"shortest_edge": int(pixels)})
    model = AutoModelForImageClassification.from_pretrained(
        FINETUNED, num_labels=int(labels.max()) + 1, ignore_mismatched_sizes=True
    ).to(memory_format=torch.channels_last)
    prepared = (processor(Image.open(path).convert("RGB"), return_tensors="pt") for path in paths)
    x, y = torch.cat([each["pixel_values"] for each in prepared]), torch.from_numpy(labels)
    train, test = (torch.from_numpy(np.flatnonzero(is_test == wanted)) for wanted in (False, True))

    batches = -(-len(train) // 16)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-4, EPOCHS * batches)
    model.train()
    for _ in range(EPOCHS):
        for rows in train[torch.randperm(len(train))].tensor_split(batches):
            optimizer.zero_grad()
            model(x[rows], labels=y[rows]).loss.backward()
            optimizer.step()
            schedule.step()
    with torch.inference_mode():
        answers = torch.cat([model.eval()(x[rows]).logits.argmax(1) for rows in test.split(16)])
    return 100 * float((answers != y[test]).float().mean())


def embed(photo: str) -> list[float]:
    """Runs both networks on one photo, as any script must that answers from them."""
    import torch
    from transformers import AutoImageProcessor, AutoModel

    picture, values = Image.open(photo).convert("RGB"), []
    for name in (PROBED, FINETUNED):
        processor, model = AutoImageProcessor.from_pretrained(name), AutoModel.from_pretrained(name)
        with torch.inference_mode():
            output = model(**processor(picture, return_tensors="pt"))
        values += output.pooler_output.flatten().tolist()
    return values


if __name__ == "__main__":
    print({"probe": probe, "finetune": finetune, "embed": embed}[sys.argv[1]](*sys.argv[2:]))
