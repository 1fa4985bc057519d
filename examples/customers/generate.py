"""Writes this folder's tables: made-up customers, as three systems hold them.

usage: python examples/customers/generate.py
"""

import csv
import random
from datetime import date, timedelta
from pathlib import Path

GIVEN = """Aisha Alan Alice Amir Anna Ben Carla Chen Daniel Dora Elena Emma Farid Fiona George Grace Hana Henry Ines
Ivan James Julia Karl Kate Leo Lucy Maria Martin Nadia Noah Olga Omar Paul Priya Rosa Sam Sofia Tom Vera Yusuf"""
STARTS = "Ash Brad Cal Dun Elm Fair Gold Hart Kings Lang Mar North Oak Pem Red Stan Thorn Wake West Yar"
ENDS = "by brook combe field ford ham ley more ridge ton well wick worth"
TOWNS = "Leeds York Bath Hull Derby Exeter Oxford Durham Bristol Norwich Chester Lincoln"
PEOPLE = 150

rng = random.Random(0)


def day(first_year, years):
    return date(first_year, 1, 1) + timedelta(rng.randrange(365 * years))


def person():
    given, family = rng.choice(GIVEN.split()), rng.choice(STARTS.split()) + rng.choice(ENDS.split())
    email = f"{rng.choice([given, given[0]])}.{family}{rng.randrange(100)}@example.{rng.choice(['com', 'org'])}"
    phone = f"07700 900{rng.randrange(1000):03}"
    return given, family, email.lower(), phone, day(1950, 55), rng.choice(TOWNS.split())


def typed(text, blank=0.0):
    """Return the text, now and then with a letter left out, or blank."""
    at = rng.randrange(1, len(text))
    return "" if rng.random() < blank else text[:at] + text[at + 1 :] if rng.random() < 0.12 else text


def in_crm(given, family, email, phone, born, town):
    return [f"{given} {family}", typed(email, 0.1), phone, born, town, day(2021, 3)]


def in_shop(given, family, email, phone, born, town):
    return [typed(given), typed(family), email, typed(phone.replace(" ", ""), 0.3), typed(town), day(2023, 2)]


def at_events(given, family, email, phone, born, town):
    return [
        f"{typed(given)} {typed(family)}".upper(),
        typed(email, 0.2),
        f"{born:%d/%m/%Y}",
        rng.choice([town, town, "unknown"]),
    ]


# Each table's header, how it writes a person, and how many rows a person may have in it.
TABLES = {
    "crm": ("id,name,email,phone,born,town,updated", in_crm, [0, 1, 1, 1]),
    "shop": ("customer_id,First name,Surname,E-mail,Mobile,City,Updated", in_shop, [0, 1]),
    "events": ("ticket_id,attendee,email,birth_date,town", at_events, [0, 0, 1, 2]),
}


def write(name, rows):
    with Path(__file__).with_name(f"{name}.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    people, entities = [person() for _ in range(PEOPLE)], [["table", "id", "entity"]]
    for name, (header, written, counts) in TABLES.items():
        listed = [entity for entity in range(PEOPLE) for _ in range(rng.choice(counts))]
        rng.shuffle(listed)
        write(name, [header.split(","), *([id_, *written(*people[entity])] for id_, entity in enumerate(listed, 1))])
        entities += [[name, id_, entity] for id_, entity in enumerate(listed, 1)]
    write("entities", entities)
