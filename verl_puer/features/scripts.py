"""Spellings that sources vary freely, script by script."""

import unicodedata

import regex

# Writers may leave these out. Other marks, such as the vowel signs of Hindi or Thai, tell words apart.
_OPTIONAL = regex.compile(
    r"""[\u0300-\u036f]                                          # the accents of Latin, Greek and Cyrillic
    | [\p{Mn}&&[\p{scx=Arabic}\p{scx=Hebrew}\p{scx=Syriac}]]     # vowel points
    | \u0640                                                     # Arabic's stroke that stretches a word
    | \p{Canonical_Combining_Class=Nukta}                        # the dot for a borrowed sound in Indian scripts
    | \p{Default_Ignorable_Code_Point}                           # joiners, soft hyphens and marks of direction
    """,
    regex.VERSION1 | regex.VERBOSE,
)
_VOICED_KANA = regex.compile(r".[\u3099\u309a]")
_KATAKANA_AS_HIRAGANA = {code: chr(code - 0x60) for code in range(0x30A1, 0x30F7)}
_DIGITS = {code: str(int(chr(code))) for code in range(0x660, 0x1C60) if chr(code).isdecimal()}
_VARIANTS = {
    ord(unicodedata.lookup(variant)): unicodedata.lookup(usual)
    for variant, usual in {
        "ARABIC LETTER ALEF WASLA": "ARABIC LETTER ALEF",
        "ARABIC LETTER ALEF MAKSURA": "ARABIC LETTER YEH",
        "ARABIC LETTER FARSI YEH": "ARABIC LETTER YEH",
        "ARABIC LETTER KEHEH": "ARABIC LETTER KAF",
        "ARABIC LETTER TEH MARBUTA": "ARABIC LETTER HEH",
        "DEVANAGARI SIGN CANDRABINDU": "DEVANAGARI SIGN ANUSVARA",
    }.items()
}
_SAME_LETTERS = _KATAKANA_AS_HIRAGANA | _DIGITS | _VARIANTS


def fold(text: str) -> str:
    """Drop case, width and optional marks, and write each letter and digit in one way.

    >>> fold("Zoë"), fold("ｶﾞｽ"), fold("रीमा")
    ('zoe', 'がす', 'रीमा')
    """
    if text.isascii():
        return text.lower()
    text = _OPTIONAL.sub("", unicodedata.normalize("NFKD", text)).casefold().translate(_SAME_LETTERS)
    return _VOICED_KANA.sub(lambda kana: unicodedata.normalize("NFC", kana[0]), text)
