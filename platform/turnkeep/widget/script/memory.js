// What the assistant holds about the visitor, and the buttons that delete it.

const memoryList = el("div", { class: "held", tabindex: -1 });
const eraseControls = el("div", { class: "erase" });
const memoryView = el("div", { class: "view", hidden: "" }, memoryList, eraseControls);

async function loadMemory() {
  const { notes, answers } = session || identity ? await api("GET", "/memory") : { notes: [], answers: [] };
  const sections = [
    ...section(labels.notes, notes, ({ key, content }) => heldItem("", content, "notes", { key })),
    ...section(labels.answers, answers, ({ dataset, field, prompt, value }) =>
      heldItem(prompt, String(value), "answers", { dataset, field }),
    ),
  ];
  const nothing = el("p", { class: "empty" }, labels.memory_empty);
  memoryList.replaceChildren(...(sections.length ? sections : [nothing]));
  offerErasure();
}

function section(title, entries, draw) {
  return entries.length ? [el("h3", null, title), el("ul", null, ...entries.map(draw))] : [];
}

function heldItem(caption, text, kind, name) {
  const forget = async () => {
    await api("DELETE", `/memory/${kind}?${new URLSearchParams(name)}`);
    await afterErasure();
  };
  return el(
    "li",
    null,
    el("div", { class: "plain", dir: "auto" }, caption && el("small", null, caption), text),
    iconButton("bin", `${labels.delete}: ${text.slice(0, 80)}`, () => act(forget)),
  );
}

function offerErasure() {
  eraseControls.hidden = !session;
  eraseControls.replaceChildren(button(labels.delete_all, "action danger", confirmErasure));
}

function confirmErasure() {
  const cancel = button(labels.cancel, "action", () => {
    offerErasure();
    eraseControls.firstChild.focus();
  });
  eraseControls.replaceChildren(
    el("p", { role: "alert" }, labels.delete_all_warning),
    cancel,
    // It appears under the pointer, where the second half of a double click would land.
    button(labels.delete_all, "action danger sure", (click) => click.detail < 2 && act(eraseEverything)),
  );
  cancel.focus();
}

async function eraseEverything() {
  await api("DELETE", "/memory");
  outbox = [];
  clearHistory();
  // An anonymous visitor no longer exists.
  keepSession(session.user === null ? null : session);
  render();
  await afterErasure();
}

async function afterErasure() {
  tellOtherTabs();
  await loadMemory();
  memoryList.focus();
  speak(labels.deleted);
}
