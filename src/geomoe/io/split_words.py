"""The codes of a split's three parts, and the words for them in node tables and edge tables."""

TRAIN, VAL, TEST = 0, 1, 2

SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
SPLIT_CODES = {
    word: {"train": TRAIN, "val": VAL, "test": TEST}[part] for word, part in SPLIT_WORDS.items()
}
