"""Seeded tables of made-up people, firms, products and citations, with the near misses that real ones have."""

import random
from itertools import accumulate

import pandas as pd

ONSETS = [*"bcdfghjklmnprstvwz", "ch", "sh", "th", "br", "st", "gr", "tr", "", ""]
SYLLABLES = [a + b + c for a in ONSETS for b in [*"aaeeiou", "ea", "ou"] for c in ["", "", *"nrlsmtd"]]
COLOURS = ["black", "white", "red", "blue", "green", "silver", "grey", "pink"]
ROADS = {"street": "st", "road": "rd", "avenue": "ave", "lane": "ln", "drive": "dr"}
FORMS = {"limited": "ltd", "incorporated": "inc", "corporation": "corp", "company": "co"}
UNITS = {"gb": (64, 128, 256, 500), "ml": (250, 330, 750), "cm": (20, 24, 28), "w": (9, 40, 60), "pack": (2, 6, 12)}
CLUSTER_SIZES = [
    (1,) * 6 + (2,) * 3 + (3,),
    (1, 1, 2, 2, 2),
    (1, 2, 3, 4, 5, 6),
    (2, 5, 8, 12, 16),
    (1, 1, 2, 3, 5, 30),
]


class World(random.Random):
    """One table's vocabulary, and how careless its sources are."""

    def __init__(self, seed):
        super().__init__(seed)
        self.lists = {}
        self.typos, self.blanks, self.changes = (
            self.choice(rates) for rates in ((0.02, 0.1, 0.2, 0.3), (0, 0.05, 0.15, 0.3), (0, 0.03, 0.1, 0.2))
        )
        self.scale = self.choice([0.2, 1, 3])

    def chance(self, rate):
        return self.random() < rate

    def word(self, syllables=(2, 3)):
        return "".join(self.choices(SYLLABLES, k=self.randint(*syllables)))

    def pick(self, kind, count, syllables=(2, 3)):
        """Draw a word of a kind, of which a few are far commoner than the rest."""
        if kind not in self.lists:
            size = max(int(count * self.scale), 8)
            self.lists[kind] = (
                [self.word(syllables) for _ in range(size)],
                list(accumulate(1 / (at + 5) for at in range(size))),
            )
        words, weights = self.lists[kind]
        return self.choices(words, cum_weights=weights)[0]

    def phrase(self, kind, count, low, high):
        return " ".join(self.pick(kind, count, (1, 3)) for _ in range(self.randint(low, high)))

    def digits(self, count):
        return "".join(self.choices("0123456789", k=count))

    def date(self, year):
        return f"{year}-{self.randint(1, 12):02}-{self.randint(1, 28):02}"

    def address(self):
        street = f"{self.randint(1, 220)} {self.pick('road', 120)} {self.choice(list(ROADS))}"
        return {"street": street, "town": self.pick("town", 40), "postcode": self.digits(5), "phone": self.digits(10)}

    def mistype(self, text):
        if len(text) < 3 or not self.chance(self.typos):
            return text
        at = self.randrange(len(text) - 1)
        if text[at].isdigit():
            return text[:at] + self.digits(1) + text[at + 1 :]
        letter, (a, b) = self.choice("aeinrstl"), text[at : at + 2]
        return text[:at] + self.choice([b, letter + b, b + a, a + letter + b]) + text[at + 2 :]

    def shorten(self, text, short_forms):
        return " ".join(short_forms.get(word, word) if self.chance(0.4) else word for word in text.split())

    def drop_words(self, text, rate):
        return " ".join(word for word in text.split() if not self.chance(rate)) or text


def household(world):
    """Relatives share all but a first name, or all but a generation and a birth date."""
    last, home, year = world.pick("last", 600), world.address(), world.randint(1930, 2000)

    def person(**own):
        first = own.get("first") or world.pick("first", 200, (1, 3))
        email = (
            f"{first[: world.choice([1, 9])]}{last}{world.digits(world.choice([0, 2]))}@{world.pick('host', 60)}.com"
        )
        fields = {"first": first, "last": last, "born": world.date(year + world.randint(-5, 25)), "email": email}
        return (
            fields | home | {"sex": "mf"[len(first) % 2], "job": world.pick("job", 30), "number": world.digits(7)} | own
        )

    people = [person() for _ in range(world.choice([1] * 8 + [2, 3]))]
    if world.chance(0.04):
        people.append(person(born=people[0]["born"]))
    if world.chance(0.03):
        people[0]["last"] = f"{last} {world.choice(['sr', 'senior', 'ii'])}"
        people.append(person(first=people[0]["first"], last=f"{last} {world.choice(['jr', 'iii'])}"))
    return list({(one["first"], one["last"]): one for one in people}.values())


def person_seen(world, person):
    row = person | {"street": world.shorten(person["street"], ROADS)}
    other = household(world)[0]
    for changed in ["street", "postcode"], ["town"], ["phone"], ["email"], ["job"]:
        if world.chance(world.changes):
            row |= {name: other[name] for name in changed}
    if world.chance(world.changes):
        row["first"] = world.choice([row["first"][0], row["first"][:3] + "y", f"{row['first']} {other['first']}"])
    if world.chance(world.changes / 2):
        row["born"] = world.choice(
            [row["born"][:4] + "-01-01", row["born"][:3] + other["born"][3:], row["born"][:8] + other["born"][8:]]
        )
    if world.chance(world.changes / 3):
        row["first"], row["last"] = world.choice([(row["last"], row["first"]), (row["first"], other["last"])])
    return row


def firms(world):
    """Firms of one group differ in their trade, their number or their town."""
    brand, office, form = world.phrase("brand", 3000, 1, 2), world.address(), world.choice(list(FORMS))
    endings = world.choice(
        [[world.pick("trade", 20) for _ in range(3)], ["ii", "iii", "iv"], ["north", "south", "west"]]
    )
    return [
        {"title": f"{brand} {ending} {form}", "amount": str(world.randint(5, 90_000)), "job": world.pick("job", 30)}
        | (office if world.chance(0.3) else world.address())
        for ending in list(dict.fromkeys(endings))[: world.choice([1, 1, 1, 2, 3])]
    ]


def firm_seen(world, firm):
    title = firm["title"].rpartition(" ")[0] if world.chance(0.3) else world.shorten(firm["title"], FORMS)
    moved = world.address() if world.chance(world.changes) else {}
    amount = round(int(firm["amount"]) * world.uniform(0.8, 1.25))
    return firm | {"title": title, "street": world.shorten(firm["street"], ROADS), "amount": str(amount)} | moved


def product_line(world):
    """Siblings differ in a size, a colour, a version or an edition, and often in one character of their code."""
    brand, name, unit = world.pick("brand", 80), world.phrase("product", 1500, 2, 4), world.choice(list(UNITS))
    stem, price = world.word((1, 1))[:2] + world.digits(3), world.lognormvariate(4, 1)
    options = [
        [f"{size} {unit}" for size in UNITS[unit]],
        COLOURS,
        ["2", "3.0", "4", "2008"],
        [world.pick("edition", 12) for _ in range(4)],
    ]
    chosen, varied = [world.choice(values) if world.chance(0.5) else "" for values in options], world.randrange(4)
    products = []
    for at, value in enumerate(list(dict.fromkeys(options[varied]))[: world.choice([1, 1, 2, 3, 4])]):
        words = [*chosen[:varied], value, *chosen[varied + 1 :]]
        fields = {
            "title": " ".join([brand, name, *filter(None, words)]),
            "brand": brand,
            "code": f"{stem}-{at}{value[0]}",
        }
        products.append(fields | {"amount": f"{price * world.uniform(0.8, 1.6):.2f}", "job": world.pick("job", 30)})
    return products


def product_seen(world, product):
    parts = [world.drop_words(product["title"], world.changes / 2)]
    parts += [world.choice([product["code"], product["code"].replace("-", "")])] if world.chance(0.4) else []
    parts += [world.phrase("sales", 60, 1, 5)] if world.chance(0.5) else []
    text = f"{product['title']} {world.phrase('sales', 60, 8, 25)}"
    return product | {
        "title": " ".join(parts),
        "text": text,
        "amount": f"{float(product['amount']) * world.uniform(0.8, 1.2):.2f}",
    }


def publications(world):
    """A team writes on one subject several times, and many authors write an editorial."""
    team = [f"{world.pick('first', 200, (1, 3))} {world.pick('last', 600)}" for _ in range(4)]
    subject, works = world.phrase("subject", 1200, 1, 3), []
    for _ in range(world.choice([1, 1, 2, 3])):
        title = f"{world.phrase('subject', 1200, 1, 4)} of {subject} {world.phrase('subject', 1200, 1, 2)}"
        page, venue = world.randint(1, 600), world.pick("venue", 25)
        works.append(
            {"title": world.choice(["editorial", "book reviews"]) if world.chance(0.03) else title}
            | {"authors": ", ".join(world.sample(team, world.randint(1, 3))), "year": str(world.randint(1990, 2005))}
            | {
                "venue": f"proceedings of the {venue} conference on {venue[::-1]}",
                "pages": f"{page}-{page + world.randint(5, 30)}",
            }
        )
    # A paper may appear again in a journal, and a column appears every year.
    again = world.choice([0] * 10 + [1, 1, 4])
    for later in range(1, 1 + again):
        venue, page = world.pick("venue", 25), world.randint(1, 600)
        journal = {"venue": f"journal of the {venue} society for {venue[::-1]}"} if again == 1 else {}
        works.append(works[0] | journal | {"year": str(int(works[0]["year"]) + later), "pages": f"{page}-{page + 9}"})
    return works


def publication_seen(world, work):
    style = world.choice(["{0} {1}", "{0[0]}. {1}", "{1}, {0[0]}."])
    authors = [style.format(*name.split()) for name in work["authors"].split(", ")][: world.choice([1, 3, 3, 3])]
    venue = world.choice(
        [work["venue"], world.drop_words(work["venue"], 0.4), work["venue"].split()[3], world.phrase("sales", 60, 1, 3)]
    )
    year = str(int(work["year"]) + world.chance(world.changes / 5))
    return work | {
        "title": world.drop_words(work["title"], world.changes / 2),
        "authors": ", ".join(authors),
        "venue": venue,
        "year": year,
    }


# Each domain's family of entities, how a source writes one, and layouts. A plus sign joins fields in one column.
DOMAINS = {
    "people": (
        household,
        person_seen,
        [
            "first last born town email",
            "first last born street town phone",
            "first+last street+town+postcode phone email",
            "first+last first last born town postcode sex job",
            "first last street town postcode born number",
            "first+last born town",
            "first last town",
            "first+last+street+town+phone",
        ],
    ),
    "firms": (
        firms,
        firm_seen,
        ["title street town phone", "title", "title town job amount", "title street+town+postcode"],
    ),
    "products": (
        product_line,
        product_seen,
        ["title brand amount", "title", "title text amount", "title job brand code amount"],
    ),
    "citations": (
        publications,
        publication_seen,
        ["title authors venue year", "authors title venue year pages", "authors+title+venue+year"],
    ),
}


def generate(domain, seed, rows):
    """Return a table with duplicates, whose first column says which `entity` each row is."""
    world, (family, seen, layouts), records = World(f"{domain} {seed}"), DOMAINS[domain], []
    columns, sizes = layouts[seed % len(layouts)].split(), world.choice(CLUSTER_SIZES)
    while len(records) < rows:
        for entity in family(world):
            number = len(records)
            for _ in range(world.choice(sizes)):
                fields = {name: world.mistype(cell) for name, cell in seen(world, entity).items()}
                fields = {
                    name: cell for name, cell in fields.items() if name == "title" or not world.chance(world.blanks)
                }
                cells = {
                    column: " ".join(fields.get(name, "") for name in column.split("+")).strip() for column in columns
                }
                records.append({"entity": number, **cells})
    return pd.DataFrame(records)
