"""Writes two seeded tables of shop offers, of any size, with their gold list and 50 known pairs.

usage: python benchmarks/generate.py ROWS OUT [SEED]

Words and brands follow Zipf's law, and their stock grows with the tables. Products come in families whose members
differ only in a model code, a size or a colour. Seven in ten left rows have a match, which the other shop has
reworded, misspelled, repriced and partly left blank.
"""

import csv
import random
import sys
from itertools import accumulate
from pathlib import Path

STARTS = "b c d f g h j k l m n p r s t v w z br cl cr dr fl gr pl pr sh sl sp st th tr ch"
SYLLABLES = [a + b + c for a in STARTS.split() for b in [*"aeiou", "ea", "oo"] for c in ["", *"nrlstxm", "ck", "ng"]]
COLOURS = ["black", "white", "silver", "red", "blue", "green", "grey", "pink"]
SIZES = [f"{number} {unit}" for unit in ("gb", "ml", "cm", "pack") for number in (2, 4, 8, 12, 16, 32, 64, 250, 500)]
NOISE = ["new", "original", "free shipping", "sale", "genuine", "best price"]
MATCHED = 0.7


class Shop(random.Random):
    def __init__(self, rows, seed):
        super().__init__(seed)
        # Heaps' law: a vocabulary grows more slowly than its text.
        self.words, self.brands, self.kinds = (self.stock(int(count * rows**0.55)) for count in (40, 4, 1))

    def stock(self, count):
        """Return a function that draws from that many words, the commonest of which are the shortest."""
        words = ["".join(self.choices(SYLLABLES, k=1 + (rank > 30) + (rank % 3 == 2))) for rank in range(count)]
        weights = list(accumulate(1 / (rank + 3) for rank in range(count)))
        return lambda k=1: self.choices(words, cum_weights=weights, k=k)

    def family(self):
        [brand], name = self.brands(), self.words(self.randint(2, 4)) + self.kinds()
        series, number = "".join(self.choices("abcdefghjkmprstvwxz", k=2)), self.randint(100, 9000)
        coded, price = self.random() < 0.7, self.lognormvariate(3.5, 1)
        for at, (size, colour) in enumerate(zip(self.sample(SIZES, 4), self.sample(COLOURS, 4), strict=True)):
            yield brand, name, f"{series}-{number + at}" * coded, size, colour, price * self.uniform(0.8, 1.3)
            if self.random() < 0.55:
                return

    def left(self, brand, name, code, size, colour, price):
        return " ".join(filter(None, [brand, *name, code, size, colour])).title(), brand.title(), f"{price:.2f}"

    def right(self, brand, name, code, size, colour, price):
        words = [self.misspell(word) for at, word in enumerate(name) if at == 0 or self.random() > 0.12]
        code = code.replace("-", self.choice(["", "-", " "])).upper() * (self.random() > 0.2)
        details = [code, size.replace(" ", self.choice(["", " "])), colour * (self.random() > 0.3)]
        self.shuffle(details)
        parts = [brand * (self.random() > 0.15), *words, *details, self.choice(NOISE) * (self.random() < 0.3)]
        cost = f"${price * self.uniform(0.85, 1.15):,.2f}" * (self.random() > 0.2)
        return " ".join(filter(None, parts)), brand.upper() * (self.random() > 0.3), cost

    def misspell(self, word):
        at = self.randrange(len(word))
        return word[:at] + self.choice(["", "e", "a"]) + word[at + 1 :] if self.random() < 0.08 else word


def generate(rows, out, seed=0):
    shop, products, shared = Shop(rows, seed), [], int(MATCHED * rows)
    while len(products) < 2 * rows - shared:
        products += shop.family()
    shop.shuffle(products)
    first, ids = rows - shared, shop.sample(range(2 * rows), 2 * rows)
    gold = [(f"L{at}", f"R{ids[at]}") for at in range(first, rows)]
    right = sorted((f"R{ids[at]}", *shop.right(*products[at])) for at in range(first, first + rows))
    files = {
        "left": [("id", "title", "brand", "price"), *((f"L{at}", *shop.left(*products[at])) for at in range(rows))],
        "right": [("sku", "name", "maker", "cost"), *right],
        "gold": [("left_id", "right_id"), *gold],
        "known": [("left_id", "right_id"), *shop.sample(gold, 50)],
    }
    write(files, out)


def write(files, out):
    out.mkdir(parents=True, exist_ok=True)
    for name, lines in files.items():
        with (out / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(lines)


if __name__ == "__main__":
    generate(int(sys.argv[1]), Path(sys.argv[2]), *map(int, sys.argv[3:]))
