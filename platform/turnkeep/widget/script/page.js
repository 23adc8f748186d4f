// What outlives a page, what other tabs do, and the API that the page calls.

// A panel that was only looked at leaves nothing behind.
function saveTab() {
  const used = session || input.value || outbox.length;
  store("sessionStorage", used && { user: currentUser(), open: panel.open, draft: input.value, outbox });
}

function restoreTab() {
  const saved = attempt(() => JSON.parse(sessionStorage.getItem(storageKey)));
  if (!saved || (saved.user !== null && saved.user !== currentUser())) return false;
  input.value = saved.draft;
  outbox = saved.outbox.map((unsent) => ({ ...unsent, problem: unsent.problem ?? labels.offline }));
  return saved.open;
}

// Nothing of the last visitor stays: not on screen, and not on its way here.
function startOver() {
  visit.abort();
  visit = new AbortController();
  identity = opening = null;
  outbox = [];
  input.value = "";
  clearHistory();
  showMemory(false);
  showNotice("");
  speak("");
  launcher.classList.remove("unread");
}

function reset() {
  startOver();
  keepSession(null);
  render();
  emit("reset");
}

// Resolves to false if the server refused. An unused widget waits until it is opened to ask.
async function identify(jwt) {
  if (typeof jwt !== "string" || !jwt) throw new TypeError("Turnkeep.identify takes a JWT.");
  if (![null, userOf(jwt)].includes(currentUser())) reset();
  identity = jwt;
  if (!session && !panel.open) return true;
  await act(async () => {
    while (identity && needsSession()) await openSession();
    if (panel.open) await refresh();
  });
  return !needsSession();
}

// An anonymous visitor may turn out to be a user. A user never turns into anyone else.
function isSomeoneElse(theirs) {
  if (!theirs) return Boolean(session || identity);
  if (session && session.user !== null) return theirs.user !== session.user;
  return Boolean(identity) && ![null, userOf(identity)].includes(theirs.user);
}

// Another tab has changed the conversation, or who is talking.
function adopt(theirs) {
  if (isSomeoneElse(theirs)) startOver();
  session = theirs;
  render();
  if (panel.open) act(memoryView.hidden ? refresh : loadMemory);
}

// A page that slept, in the background or in the back-forward cache, has missed those messages.
function wake() {
  if (document.hidden) return;
  const stored = storedSession();
  // A session that merely ran out, or could not be stored, is not a sign-out.
  const signedOut = stored === null && storageWorks && session?.expires > Date.now();
  if (signedOut || (stored && stored.token !== session?.token)) {
    clearHistory();
    adopt(stored);
  } else if (panel.open) act(refresh);
}

function on(name, listener) {
  const relay = (event) => listener(event.detail);
  addEventListener(`turnkeep:${name}`, relay);
  return () => removeEventListener(`turnkeep:${name}`, relay);
}

function start() {
  if (window.Turnkeep?.key === config.key) return;
  if (scriptTag.dataset.identity) identify(scriptTag.dataset.identity);
  const wasOpen = restoreTab();
  mount();
  otherTabs?.addEventListener("message", (event) => adopt(event.data));
  document.addEventListener("visibilitychange", wake);
  addEventListener("online", wake);
  window.Turnkeep = { key: config.key, open: () => openPanel(), close: closePanel, identify, reset, on };
  emit("ready");
  if (wasOpen && !phone.matches) openPanel({ focus: false });
}

if (document.body) start();
else addEventListener("DOMContentLoaded", start);
