"""An XLSX file whose every cell is text, made a column at a time. Libraries take a call for each cell."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from xml.sax.saxutils import escape, quoteattr
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as arrow

from verl_puer.data.pairs import Flags

MAX_CELL_CHARACTERS, MAX_COLUMNS = 32_767, 16_384  # Excel's limits
MAX_WIDTH, MEASURED_ROWS = 60, 100
PLAIN, HEADER, UNDER_A_LINE = 1, 2, 3  # places in the styles' `cellXfs`

_OFFICE = "http://schemas.openxmlformats.org"
_MAIN, _RELATED = f'xmlns="{_OFFICE}/spreadsheetml/2006/main"', f"{_OFFICE}/officeDocument/2006/relationships"
_FONT = '<sz val="11"/><name val="Calibri"/>'
# Number format 49 is text.
_STYLES = f"""<styleSheet {_MAIN}>
<fonts><font>{_FONT}</font><font><b/>{_FONT}</font></fonts>
<fills><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>
<borders><border/><border><bottom style="thin"/></border><border><top style="thin"/></border></borders>
<cellStyleXfs><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>
<cellXfs><xf numFmtId="0" fontId="0" fillId="0" borderId="0" xfId="0"/>
<xf numFmtId="49" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>
<xf numFmtId="49" fontId="1" fillId="0" borderId="1" xfId="0" applyNumberFormat="1" applyFont="1" applyBorder="1"/>
<xf numFmtId="49" fontId="0" fillId="0" borderId="2" xfId="0" applyNumberFormat="1" applyBorder="1"/></cellXfs>
<cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>"""
# What XML cannot hold is written as _xHHHH_, and so is the start of anything that looks like that already.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9a-fA-F]{4})")


@dataclass(frozen=True, eq=False)
class Sheet:
    title: str
    rows: pd.DataFrame  # of text
    footer: str = ""
    starts_a_group: Flags | None = None  # a line is drawn above these rows


def to_xlsx(sheets: Sequence[Sheet], shown: int = 0) -> bytes:
    """Return the file, which opens at the sheet in place `shown`. The same sheets give the same bytes."""
    cells = [_cells(sheet) for sheet in sheets]
    numbered = pa.chunked_array([pa.array([""], pa.large_string()), *cells]).combine_chunks().dictionary_encode()
    numbers = np.split(numbered.indices.to_numpy()[1:], np.cumsum(list(map(len, cells)))[:-1])
    texts = "".join(f'<si><t xml:space="preserve">{_spelt(text)}</t></si>' for text in numbered.dictionary.to_pylist())
    parts = {
        f"worksheets/sheet{at + 1}.xml": ("worksheet", _worksheet(sheet, numbers[at], at == shown))
        for at, sheet in enumerate(sheets)
    }
    parts |= {"styles.xml": ("styles", _STYLES), "sharedStrings.xml": ("sharedStrings", f"<sst {_MAIN}>{texts}</sst>")}
    kinds = {name: kind for name, (kind, _) in parts.items()}
    files = {
        "[Content_Types].xml": _content_types(kinds | {"workbook.xml": "sheet.main"}),
        "_rels/.rels": _relationships({"xl/workbook.xml": "officeDocument"}),
        "xl/_rels/workbook.xml.rels": _relationships(kinds),
        "xl/workbook.xml": _workbook(sheets, shown),
        **{f"xl/{name}": content for name, (_, content) in parts.items()},
    }
    with ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            declared = f'<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n{content}'
            archive.writestr(ZipInfo(name), declared, ZIP_DEFLATED, compresslevel=1)
    return file.getvalue()


def _cells(sheet: Sheet) -> pa.Array:
    """Return a sheet's columns end to end, each with its header and its part of the footer."""
    columns = []
    for at, (name, cells) in enumerate(sheet.rows.iloc[:, :MAX_COLUMNS].items()):
        footer = ["" if at else sheet.footer] if sheet.footer else []
        columns += [pa.array(part, pa.large_string()) for part in ([name], cells.to_numpy(object), footer)]
    return pa.concat_arrays(columns)


def _spelt(text: str) -> str:
    return _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", escape(text[:MAX_CELL_CHARACTERS]))


def _worksheet(sheet: Sheet, numbers: np.ndarray, is_shown: bool) -> str:
    """`numbers` are the cells' places among the shared strings, where 0 is a blank."""
    columns = numbers.reshape(min(len(sheet.rows.columns), MAX_COLUMNS), -1)
    height, letters = columns.shape[1], [_letters(at) for at in range(len(columns))]
    styles = np.r_[HEADER, np.full(height - 1, PLAIN)]
    if sheet.starts_a_group is not None:
        styles[1 + np.flatnonzero(sheet.starts_a_group)] = UNDER_A_LINE
    line, style = _as_text(np.arange(1, height + 1)), _as_text(styles)
    cells = [
        arrow.if_else(
            own > 0, _joined(f'<c r="{letter}', line, '" s="', style, '" t="s"><v>', _as_text(own), "</v></c>"), ""
        )
        for letter, own in zip(letters, columns, strict=True)
    ]
    rows = "".join(_joined('<row r="', line, '">', *cells, "</row>").to_pylist())
    measured = sheet.rows.iloc[:MEASURED_ROWS, :MAX_COLUMNS].items()
    widths = (min(max(map(len, [name, *own])) + 3, MAX_WIDTH) for name, own in measured)
    formats = (
        f'<col min="{at}" max="{at}" width="{width}" style="{PLAIN}" customWidth="1"/>'
        for at, width in enumerate(widths, 1)
    )
    return (
        f'<worksheet {_MAIN}><dimension ref="A1:{letters[-1]}{height}"/>'
        f'<sheetViews><sheetView tabSelected="{is_shown:d}" workbookViewId="0">'
        '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>'
        f"<cols>{''.join(formats)}</cols><sheetData>{rows}</sheetData>"
        f'<autoFilter ref="A1:{letters[-1]}{len(sheet.rows) + 1}"/></worksheet>'
    )


def _workbook(sheets: Sequence[Sheet], shown: int) -> str:
    listed, filtered = "", ""
    for at, sheet in enumerate(sheets):
        listed += f'<sheet name={quoteattr(sheet.title)} sheetId="{at + 1}" r:id="rId{at + 1}"/>'
        last = f"${_letters(min(len(sheet.rows.columns), MAX_COLUMNS) - 1)}${len(sheet.rows) + 1}"
        # Excel sorts through a filter only if the workbook names its range too.
        named = f'name="_xlnm._FilterDatabase" localSheetId="{at}" hidden="1"'
        filtered += f"<definedName {named}>'{escape(sheet.title)}'!$A$1:{last}</definedName>"
    return (
        f'<workbook {_MAIN} xmlns:r="{_RELATED}"><bookViews><workbookView activeTab="{shown}"/></bookViews>'
        f"<sheets>{listed}</sheets><definedNames>{filtered}</definedNames></workbook>"
    )


def _content_types(kinds: dict[str, str]) -> str:
    family = "application/vnd.openxmlformats"
    listed = (
        f'<Override PartName="/xl/{name}" ContentType="{family}-officedocument.spreadsheetml.{kind}+xml"/>'
        for name, kind in kinds.items()
    )
    return (
        f'<Types xmlns="{_OFFICE}/package/2006/content-types">'
        f'<Default Extension="rels" ContentType="{family}-package.relationships+xml"/>'
        f'<Default Extension="xml" ContentType="application/xml"/>{"".join(listed)}</Types>'
    )


def _relationships(kinds: dict[str, str]) -> str:
    listed = (
        f'<Relationship Id="rId{at}" Type="{_RELATED}/{kind}" Target="{name}"/>'
        for at, (name, kind) in enumerate(kinds.items(), 1)
    )
    return f'<Relationships xmlns="{_OFFICE}/package/2006/relationships">{"".join(listed)}</Relationships>'


def _letters(column: int) -> str:
    """Return a column's name: A for 0, and AA for 26."""
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def _as_text(numbers: np.ndarray) -> pa.Array:
    return pa.array(numbers).cast(pa.string())


def _joined(*parts: str | pa.Array) -> pa.Array:
    return arrow.binary_join_element_wise(*parts, "")
