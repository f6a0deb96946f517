"""Writes boston_sklearn_rows.txt: the training rows of scikit-learn's split of the Boston table."""

from pathlib import Path

from sklearn.model_selection import train_test_split

train, _ = train_test_split(list(range(506)), train_size=250, random_state=42)
Path(__file__).with_suffix(".txt").write_text("".join(f"{row}\n" for row in train))
