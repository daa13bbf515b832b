"""The codes of a split's three parts, and the words for them in node tables and edge tables."""

TRAIN, VAL, TEST = 0, 1, 2

SPLIT_CODES = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["val", "valid", "validation", "dev"], VAL),
    **dict.fromkeys(["test", "testing"], TEST),
}
