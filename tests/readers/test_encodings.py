"""Text files that are not in UTF-8."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verl_puer.config.load import load_config
from verl_puer.errors import ConfigError, InputError
from verl_puer.readers.encoding import decode
from verl_puer.readers.load import read_table

PLAIN = "id,name,town\n" + "".join(f"{at},Ann Lee,Leeds\n" for at in range(60))


@pytest.mark.parametrize(
    ("encoding", "label", "cells"),
    [
        ("cp1252", "windows-1252", "Begoña Núñez,Cádiz"),
        ("cp1252", "windows-1252", "Hélène Lefèvre,Besançon"),
        ("cp1252", "windows-1252", "Søren Kjær,Århus"),
        ("cp1252", "windows-1252", "Kettle,£12.50"),
        ("cp1252", "windows-1252", "Kettle™,12 €"),
        ("cp1250", "windows-1250", "Małgorzata Żółć,Białystok"),
        ("cp1250", "windows-1250", "Jiří Dvořák,Plzeň"),
        ("cp1251", "windows-1251", "Ольга Смирнова,Казань"),
        ("cp1254", "windows-1254", "Ayşe Y\u0131lmaz,Muğla"),
        ("gbk", "GBK", "陈晓东,杭州市"),
        ("big5", "Big5", "林淑芬,高雄市"),
        ("cp932", "Shift_JIS", "やまだ太郎,東京"),
        ("cp949", "EUC-KR", "김민준,서울"),
        ("utf-16", "UTF-16LE", "陈晓东,Köln"),
    ],
)
def test_one_row_among_plain_ones_is_read_and_its_encoding_is_said(tmp_path, caplog, encoding, label, cells):
    (tmp_path / "t.csv").write_bytes(f"{PLAIN}60,{cells}\n".encode(encoding))
    assert read_table(tmp_path / "t.csv", "table").rows[-1] == ["60", *cells.split(",")]
    assert f"t.csv: read as {label}" in caplog.text


@given(st.text(), st.sampled_from(["", "<meta charset=gbk>", "£"]), st.sampled_from([None, "cp1250"]))
def test_utf8_is_always_utf8(text, start, named):
    assert decode(f"a{start}{text}".encode(), "t.csv", named) == (f"a{start}{text}", "UTF-8")


def test_the_setting_names_the_encoding():
    assert decode("Zoë".encode("cp850"), "t.csv", "cp850") == ("Zoë", "cp850")
    with pytest.raises(ConfigError, match=r"tables\.encoding must name a text encoding such as .*, not 'klingon'"):
        load_config("compact", ["tables.encoding=klingon"])


@pytest.mark.parametrize("saved", ["utf-8", "utf-8-sig"])
def test_a_stray_byte_in_utf8_is_named_by_its_line(saved):
    with pytest.raises(InputError, match=r"t\.csv, line 63: this is not utf-8"):
        decode(f"{PLAIN}60,Zoë,Köln\n".encode(saved) + "61,Chloé,Nice\n".encode("cp1252"), "t.csv", None)
