"""Small PDF and Word files, made on the spot."""

import io

import docx
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject


def pdf(*pages, password=None):
    """Each page is a list of lines. A line is its text, or `(text, font size)`."""
    names = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    names["/Encoding"] = "/WinAnsiEncoding"
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in names.items()})
    writer = PdfWriter()
    for lines in pages:
        page = writer.add_blank_page(595, 842)
        fonts = DictionaryObject({NameObject("/F1"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        content = StreamObject()
        content.set_data("\n".join(map(_drawn, range(800, 0, -24), lines)).encode())
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-256")
    saved = io.BytesIO()
    writer.write(saved)
    return saved.getvalue()


def _drawn(height, line):
    text, size = line if isinstance(line, tuple) else (line, 11)
    return f"BT /F1 {size} Tf 50 {height} Td <{text.encode('cp1252').hex()}> Tj ET"


def word(fill):
    document = docx.Document()
    fill(document)
    saved = io.BytesIO()
    document.save(saved)
    return saved.getvalue()


def add_table(document, rows):
    table = document.add_table(len(rows), len(rows[0]))
    for row, texts in zip(table.rows, rows, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    return table
