"""Writes the synthetic example beside this file: two shops' catalogues of invented products."""

import csv
import random
from pathlib import Path

BRANDS = ["Norvane", "Quillet", "Brisko", "Altamere", "Kestrow", "Dunmoor", "Velmira", "Ostrik", "Pellago", "Tarnwick"]
LINES = ["Aero", "Summit", "Harbor", "Nimbus", "Ember", "Drift", "Atlas", "Lumen", "Cobble", "Fern"]
COLOURS = {"black": "blk", "white": "wht", "silver": "slv", "green": "grn", "red": "red"}
KINDS = {
    "electric kettle": (["1 l", "1.5 l", "1.7 l"], 35),
    "desk lamp": (["5 W", "9 W", "12 W"], 28),
    "wireless headphones": (["20 h", "35 h", "60 h"], 90),
    "hiking backpack": (["22 l", "35 l", "50 l"], 70),
    "portable drive": (["500 GB", "1 TB", "2 TB"], 80),
    "frying pan": (["20 cm", "24 cm", "28 cm"], 30),
}
EXTRAS = ["", "", "", "new", "free delivery", "2-year warranty", "best seller"]


def products(rng):
    """Yield families of near-identical products, since siblings are what makes matching hard."""
    families = [(brand, line, kind) for brand in BRANDS for line in LINES for kind in KINDS]
    for brand, line, kind in rng.sample(families, 130):
        sizes, price = KINDS[kind]
        series = f"{line[0]}{kind[0].upper()}-{rng.randint(10, 99)}"
        variants = [(size, colour) for size in sizes for colour in COLOURS]
        for number, (size, colour) in enumerate(rng.sample(variants, rng.randint(1, 4))):
            cost = price * (1 + sizes.index(size) / 3) * rng.uniform(0.8, 1.3)
            yield brand, line, kind, size, colour, f"{series}{number}{colour[0].upper()}", cost


def catalogue_row(brand, line, kind, size, colour, code, price):
    return [f"{brand} {line} {kind}, {size}, {colour} ({code})", brand, f"{price:.2f}"]


def shop_row(rng, brand, line, kind, size, colour, code, price):
    if rng.random() < 0.15:
        at = rng.randrange(1, len(kind))
        kind = kind[:at] + kind[at + 1 :]
    code = rng.choice([code, code.replace("-", ""), ""])
    colour = rng.choice([colour, colour, COLOURS[colour]])
    parts = [brand.upper(), line, code, colour, kind, size.replace(" ", ""), rng.choice(EXTRAS)]
    return [" ".join(filter(None, parts)), f"{price * rng.uniform(0.9, 1.1):.2f}", rng.choice([brand, ""])]


def main():
    rng = random.Random(0)
    items = list(products(rng))
    left_ids, right_ids = rng.sample(range(1, 999), len(items)), rng.sample(range(1000, 9999), len(items))
    left, right, gold = [], [], []
    for item, a, b in zip(items, left_ids, right_ids, strict=True):
        a, b, luck = f"{a:05}", f"S{b}", rng.random()
        if luck < 0.8:
            left.append([a, *catalogue_row(*item)])
        if luck > 0.15:
            right.append([b, *shop_row(rng, *item)])
        if 0.15 < luck < 0.8:
            gold.append([a, b])
    files = {
        "left": [["id", "title", "brand", "price"], *sorted(left)],
        "right": [["sku", "name", "cost", "maker"], *sorted(right)],
        "known": [["left_id", "right_id"], *sorted(rng.sample(gold, 50))],
        "gold": [["left_id", "right_id"], *sorted(gold)],
    }
    for name, rows in files.items():
        with Path(__file__).with_name(f"{name}.csv").open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    main()
