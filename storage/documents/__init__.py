"""Turns files as people save them into passages. Nothing here touches Django or the network."""

from storage.documents.decoding import decode_text
from storage.documents.structure import Document, Passage, Unreadable

__all__ = ["Document", "Passage", "Unreadable", "decode_text"]
