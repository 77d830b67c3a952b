"""How a workbook shows its numbers, which calamine does not tell: 00501, 12%, a date's order."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

from xlsxwriter.utility import xl_cell_to_rowcol


def number_formats(path: Path, sheet: str) -> Iterator[dict[int, str | int]]:
    """For every row from the first, by column. It ends with the sheet's last row."""
    with ZipFile(path) as archive:
        formats = _formats_by_style(archive)
        if not formats or (part := _part_of(archive, sheet)) is None:
            return
        number = 0
        for _, element in ElementTree.iterparse(archive.open(part)):
            if element.tag.endswith("}row"):
                previous, number = number, int(element.get("r", number + 1))
                yield from ({} for _ in range(number - previous - 1))
                yield {
                    xl_cell_to_rowcol(cell.attrib["r"])[1] if "r" in cell.attrib else index: formats[style]
                    for index, cell in enumerate(element)
                    if (style := cell.get("s", "0")) in formats
                }
                element.clear()


def _formats_by_style(archive: ZipFile) -> dict[str, str | int]:
    styles = _parsed(archive, "xl/styles.xml")
    codes = {each.get("numFmtId"): each.get("formatCode") for each in styles.iterfind("{*}numFmts/*")}
    ids = (each.get("numFmtId", "0") for each in styles.iterfind("{*}cellXfs/*"))
    return {str(style): codes.get(each) or int(each) for style, each in enumerate(ids) if each != "0"}


def _part_of(archive: ZipFile, sheet: str) -> str | None:
    targets = {each.get("Id"): each.get("Target", "") for each in _parsed(archive, "xl/_rels/workbook.xml.rels")}
    for each in _parsed(archive, "xl/workbook.xml").iterfind("{*}sheets/*"):
        if each.get("name") == sheet:
            target = next((targets.get(value, "") for name, value in each.items() if name.endswith("}id")), "")
            part = target[1:] if target.startswith("/") else f"xl/{target}"
            return part if part in archive.namelist() else None
    return None


def _parsed(archive: ZipFile, name: str) -> ElementTree.Element:
    return ElementTree.fromstring(archive.read(name) if name in archive.namelist() else "<missing/>")
