"""Seeded, synthetic people and companies. Each pair of tables differs in column names, spelling and layout."""

import random
from dataclasses import dataclass

import pandas as pd

SYLLABLES = [start + vowel + end for start in "bdfghjklmnprstvw" for vowel in "aeiou" for end in ("", "n", "r", "l")]
TRADES = ["Logistics", "Holdings", "Engineering", "Consulting", "Foods", "Systems", "Insurance", "Trading", "Motors"]
FORMS = {"Limited": "Ltd.", "Incorporated": "Inc", "Corporation": "Corp.", "Company": "Co."}


@dataclass
class Task:
    left: pd.DataFrame
    right: pd.DataFrame
    gold: pd.DataFrame

    @property
    def known(self):
        return self.gold.sample(min(50, len(self.gold) // 3), random_state=0)


class Maker(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.given, self.family, self.streets, self.towns = (
            [self.word() for _ in range(count)] for count in (150, 400, 120, 25)
        )

    def word(self):
        return "".join(self.choices(SYLLABLES, k=self.randint(2, 3))).title()

    def common(self, names):
        """A few names are far commoner than the rest."""
        return names[int(len(names) * self.random() ** 3)]

    def spoil(self, text, typo=0.15, blank=0.0):
        if self.random() < typo and len(text) > 3:
            at = self.randrange(1, len(text) - 1)
            text = text[:at] + self.choice(["", text[at + 1], "e"]) + text[at + 1 :]
        return "" if self.random() < blank else text

    def address(self):
        return f"{self.randint(1, 199)} {self.common(self.streets)} Street", self.common(self.towns)

    def household(self):
        """People who share a surname, an address and a phone, and so are each other's hardest rivals."""
        family, (street, town), phone = self.common(self.family), self.address(), f"555{self.randrange(10**7):07}"
        for _ in range(self.choice([1, 1, 2, 3])):
            given, born = self.common(self.given), (self.randint(1940, 2005), self.randint(1, 12), self.randint(1, 28))
            left = {"first": given, "last": family, "dob": "{}-{:02}-{:02}".format(*born), "street": street}
            moved = self.address()[0] if self.random() < 0.15 else street
            yield (
                left | {"town": town, "phone": self.spoil(phone, 0, 0.3)},
                {
                    "Tel": self.spoil(f"({phone[:3]}) {phone[3:6]}-{phone[6:]}", 0.05, 0.3),
                    "Full name": f"{self.spoil(family)}, {given[0] if self.random() < 0.1 else self.spoil(given)}",
                    "Address": f"{self.spoil(moved).replace('Street', 'St')}, {town}".upper(),
                    "Born": self.spoil("{2:02}/{1:02}/{0}".format(*born), 0.05, 0.15),
                },
            )

    def group(self):
        """Companies that share a brand."""
        brand = self.word() if self.random() < 0.7 else f"{self.common(self.family)} & {self.common(self.family)}"
        for trade in self.sample(TRADES, self.choice([1, 1, 2, 3])):
            form, (street, town) = self.choice(list(FORMS)), self.address()
            short = trade[:4] + "." if self.random() < 0.2 else trade
            name = f"{self.spoil(brand).replace('&', 'and')} {short} {self.spoil(FORMS[form], 0, 0.4)}"
            yield (
                {"legal_name": f"{brand} {trade} {form}", "registered_office": f"{street}, {town}"},
                {"City": self.spoil(town, 0.1, 0.2), "Supplier": name.upper(), "Road": self.spoil(street, 0.2, 0.4)},
            )


def make(kind, entities, seed=0):
    """Return tables of `people` or `companies`. Half of the entities are in both, and a quarter in each alone."""
    maker, records = Maker(seed), []
    while len(records) < entities:
        records += {"people": maker.household, "companies": maker.group}[kind]()
    maker.shuffle(records)
    quarter = len(records) // 4
    left = pd.DataFrame([{"ref": f"{n:05}", **pair[0]} for n, pair in enumerate(records[: 3 * quarter])])
    right = pd.DataFrame([{"Key": f"R{n * 7}", **pair[1]} for n, pair in enumerate(records)][quarter:])
    gold = pd.DataFrame([(f"{n:05}", f"R{n * 7}") for n in range(quarter, 3 * quarter)], columns=["left", "right"])
    return Task(left, right.sample(frac=1, random_state=seed), gold)


def duplicates(entities, copies=(0, 0, 1, 1, 1, 2, 3), seed=0):
    """Return one table of people, each with some spoiled `copies`, as a task whose two tables are the same."""
    maker, people = Maker(seed), []
    while len(people) < entities:
        people += [left for left, _ in maker.household()]
    rows = []
    for entity, person in enumerate(people):
        rows.append((entity, person))
        for _ in range(maker.choice(copies)):
            rows.append((entity, {name: maker.spoil(cell, 0.15, 0.08) for name, cell in person.items()}))
    maker.shuffle(rows)
    table = pd.DataFrame([{"id": f"p{n}", "entity": entity, **person} for n, (entity, person) in enumerate(rows)])
    gold = table[["id", "entity"]].merge(table[["id", "entity"]], on="entity").query("id_x < id_y")[["id_x", "id_y"]]
    return Task(table.drop(columns="entity"), table.drop(columns="entity"), gold)
