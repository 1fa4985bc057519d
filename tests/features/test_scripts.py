"""Every script is matched as well as Latin."""

import random

import pandas as pd
import pytest

import verl_puer
from verl_puer.features.text import grams, normalise, squeeze, words

# Each name has the same consonants as many others, so only its vowels or voicing marks tell it apart.
SYLLABLES = {
    "Latin": [consonant + vowel for consonant in "rmns" for vowel in "aiou"],
    "Devanagari": [consonant + vowel for consonant in "रमनस" for vowel in "ाीोु"],
    "Tamil": [consonant + vowel for consonant in "ரமநச" for vowel in "ாீோு"],
    "Thai": [consonant + vowel for consonant in "รมนส" for vowel in "ิีุู"],
    "Katakana": list("カガキギサザシジタダハバパヒビピ"),
    "Hangul": list("라리로루마미모무나니노누사시소수"),
    "Arabic": [consonant + vowel for consonant in "رمنسبدكل" for vowel in "او"],
}


@pytest.mark.parametrize(
    "different", [("राम", "रीमा", "रोमा", "रमा"), ("ガス", "カス", "カズ"), ("ハン", "バン", "パン"), ("มี", "มู", "ม")]
)
def test_marks_that_change_a_word_are_kept(different):
    for terms in squeeze, lambda text: tuple(grams(text)), lambda text: tuple(words(text)):
        assert len({terms(normalise(word)) for word in different}) == len(different)


@pytest.mark.parametrize(
    "same",
    [
        ("مُحَمَّد", "محمد", "محـــمد"),
        ("أحمد", "احمد"),
        ("علي", "علی", "على"),
        ("שָׁלוֹם", "שלום"),
        ("ガス", "ｶﾞｽ", "カ\u3099ス", "がす"),
        ("ज़ोया", "जोया"),
        ("١٢", "१२", "12"),
        ("می\u200cرود", "میرود"),
        ("Zoë", "ZOE"),
    ],
)
def test_spellings_that_writers_vary_are_one_word(same):
    [spelled] = set(map(normalise, same))
    assert "".join(words(spelled)) == spelled


def test_a_word_is_not_split_at_its_marks():
    assert words(normalise("रीमा-वर्मा")) == ["रीमा", "वर्मा"]


def f1_in(script, out):
    """The same people and typos, whichever script they are written in."""
    draw, syllables = random.Random(0), SYLLABLES[script]
    people = [[[draw.randrange(16) for _ in range(3)] for _ in range(2)] for _ in range(400)]

    def table(side, numbers):
        rows = []
        for number in numbers:
            names = [list(name) for name in people[number]]
            if side == "R" and draw.random() < 0.3:
                names[draw.randrange(2)][draw.randrange(3)] = draw.randrange(16)
            vowel = "\u064e" if script == "Arabic" and side == "R" else ""
            rows.append((f"{side}{number}", " ".join(vowel.join(syllables[at] for at in name) for name in names)))
        return pd.DataFrame(rows, columns=["id", "name"])

    gold = pd.DataFrame([(f"L{number}", f"R{number}") for number in range(100, 300)])
    run = verl_puer.match(table("L", range(300)), table("R", range(100, 400)), known=gold[:50], out=out / script)
    return run.evaluate(gold=gold).f1


@pytest.mark.slow
def test_names_in_each_script_are_matched_about_as_well_as_in_latin(tmp_path):
    scores = {script: f1_in(script, tmp_path) for script in SYLLABLES}
    print(scores)
    assert scores["Latin"] > 0.9 and min(scores.values()) > scores["Latin"] - 0.03
