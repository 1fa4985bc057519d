"""Writes one seeded table of people, of any size, with each row's entity and 50 known pairs.

usage: python benchmarks/people.py ROWS OUT [SEED]

Names and towns follow Zipf's law. A fifth of the people share a surname and a postcode with the one before, and a
person has two rows on average. Each row has its own slips, initials, swapped dates and blanks.
"""

import sys
from datetime import date, timedelta
from pathlib import Path

from generate import Shop, write

COLUMNS = "first_name", "surname", "dob", "birth_place", "postcode", "gender", "occupation"
LETTERS = "abcdefghjklmnprstuwy"


class Registry(Shop):
    def __init__(self, rows, seed):
        super().__init__(rows, seed)
        self.given, self.surnames = self.stock(int(8 * rows**0.5)), self.stock(int(60 * rows**0.55))
        self.towns, self.jobs = self.stock(int(5 * rows**0.5)), self.stock(200)

    def person(self, relative):
        born = date(1930, 1, 1) + timedelta(self.randrange(75 * 365))
        area, unit = ("".join(self.choices(LETTERS, k=2)) for _ in range(2))
        postcode = f"{area}{self.randint(1, 29)} {self.randint(0, 9)}{unit}"
        cells = (
            *self.given(),
            *self.surnames(),
            born.isoformat(),
            *self.towns(),
            postcode,
            self.choice("fm"),
            *self.jobs(),
        )
        person = dict(zip(COLUMNS, cells, strict=True))
        return person | {name: relative[name] for name in ("surname", "postcode")} if relative else person

    def row(self, person):
        row = person | {name: self.misspell(person[name]) for name in ("first_name", "surname", "birth_place")}
        year, month, day = person["dob"].split("-")
        slips = {
            "first_name": person["first_name"][0],
            "dob": f"{year}-{day}-{month}" if int(day) <= 12 else f"{int(year) + 1}-{month}-01",
            "postcode": person["postcode"][:-1] + self.choice(LETTERS),
        }
        row |= {name: slip for name, slip in slips.items() if self.random() < 0.08}
        return [cell * (self.random() > 0.1) for cell in row.values()]


def generate(rows, out, seed=0):
    registry, records, person = Registry(rows, seed), [], None
    while len(records) < rows:
        person, entity = registry.person(person if registry.random() < 0.2 else None), len(records)
        records += [(entity, registry.row(person)) for _ in range(registry.choice([1, 1, 1, 2, 2, 3, 4]))]
    records, ids = records[:rows], [f"P{number}" for number in registry.sample(range(rows), rows)]
    linked = [(ids[entity], ids[at]) for at, (entity, _) in enumerate(records) if entity != at]
    files = {
        "table": [("id", *COLUMNS), *sorted((id_, *cells) for id_, (_, cells) in zip(ids, records, strict=True))],
        "entities": [("id", "entity"), *((id_, entity) for id_, (entity, _) in zip(ids, records, strict=True))],
        "known": [("left_id", "right_id"), *registry.sample(linked, 50)],
    }
    write(files, out)


if __name__ == "__main__":
    generate(int(sys.argv[1]), Path(sys.argv[2]), *map(int, sys.argv[3:]))
