"""Turns a stream that can take text back into one that can only add to it."""

PARAGRAPH = "\n\n"


class AppendOnlyText:
    """Each method gives the text to send next, which is often none.

    What the model said before calling a tool is a remark: it stays, as a paragraph of its own.
    After a reset, nothing is sent unless the new text repeats what was sent and goes beyond it.
    """

    def __init__(self) -> None:
        self._remarks: list[str] = []
        self._sent = ""
        self._draft = ""

    def delta(self, piece: str) -> str:
        self._draft += piece
        if not self._draft.strip():
            return ""  # Alone, white space is neither a remark nor the reply.
        if any(remark.startswith(self._draft) for remark in self._remarks):
            return ""  # A second attempt says its remarks again.
        return self._extend_to(self._draft)

    def reset(self) -> None:
        self._draft = ""

    def tool(self) -> None:
        if self._sent and self._sent == self._draft:
            self._remarks.append(self._sent)
            self._sent = ""
        self._draft = ""

    def finish(self, reply: str) -> str | None:
        """`None` if what was sent cannot be completed to `reply`."""
        if not self._sent and self._remarks[-1:] == [reply]:
            return ""
        return self._extend_to(reply) if reply.startswith(self._sent) else None

    def _extend_to(self, text: str) -> str:
        if not text.startswith(self._sent) or text == self._sent:
            return ""
        gap = PARAGRAPH if self._remarks and not self._sent else ""
        added, self._sent = text[len(self._sent) :], text
        return gap + added
