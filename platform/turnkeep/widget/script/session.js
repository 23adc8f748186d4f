// Who is talking: the token, where it is kept, and the requests made with it.

const scriptTag = document.currentScript;
const base = scriptTag.src.replace(/\.js([?#].*)?$/, "");
const storageKey = `turnkeep:${config.key}`;
const otherTabs = attempt(() => new BroadcastChannel(storageKey));
const DAY = 864e5;

// {token, user, opened, expires}. `user` is null for an anonymous visitor.
let session = storedSession() ?? null;
// The site's JWT. It is never stored.
let identity = null;
// Aborted when someone else takes over, so that no late answer reaches them.
let visit = new AbortController();
let opening = null;
let storageWorks = true;

class Refusal extends Error {
  constructor(label, status = 0, seconds = 0) {
    super(labels[label].replace("{seconds}", seconds));
    this.label = label;
    this.status = status;
  }
}

// Null when there is none, and undefined when storage does not work.
function storedSession() {
  return attempt(() => {
    const stored = JSON.parse(localStorage.getItem(storageKey));
    return stored?.expires > Date.now() ? stored : null;
  });
}

function store(area, value) {
  return attempt(() => {
    if (value) window[area].setItem(storageKey, JSON.stringify(value));
    else window[area].removeItem(storageKey);
    return true;
  });
}

function keepSession(next) {
  session = next;
  storageWorks = store("localStorage", next);
  tellOtherTabs();
}

function tellOtherTabs() {
  otherTabs?.postMessage(session);
}

// Only to tell users apart. It is the server that checks the signature.
function userOf(jwt) {
  const claims = () => atob(jwt.split(".")[1].replace(/-/g, "+").replace(/_/g, "/"));
  return attempt(() => JSON.parse(claims()).sub) ?? "";
}

function currentUser() {
  return identity ? userOf(identity) : (session?.user ?? null);
}

function needsSession() {
  if (!session) return true;
  if (identity) return session.user !== userOf(identity);
  return session.user === null && Date.now() - session.opened > DAY;
}

// Begins a session, renews an anonymous one, or merges that into the identified user.
function openSession() {
  if (opening) return opening;
  const jwt = identity;
  const user = jwt && userOf(jwt);
  const request = (async () => {
    try {
      const body = jwt ? { identity: jwt } : {};
      const { token, expires_in } = await read(await call("POST", "/session", { body }));
      keepSession({ token, user, opened: Date.now(), expires: Date.now() + expires_in * 1000 });
      if (jwt) emit("identified");
    } catch (error) {
      if (error.status === 401) emit("expired");
      throw error;
    } finally {
      if (opening === request) opening = null;
    }
  })();
  return (opening = request);
}

// A request as the current visitor. A token that has stopped working is replaced once.
async function authorized(method, path, options = {}) {
  while (needsSession()) await openSession();
  const used = session;
  try {
    return await call(method, path, options);
  } catch (error) {
    if (error.status !== 401) throw error;
    if (session === used && !identity) {
      // Erased, merged or expired. Only a new message is worth a new visitor.
      sessionEnded();
      if (path !== "/turns") throw new DOMException("", "AbortError");
    }
    if (!session || session === used) await openSession();
    return call(method, path, options);
  }
}

async function api(method, path, options) {
  return read(await authorized(method, path, options));
}

async function call(method, path, { body, headers, signal = visit.signal }) {
  const response = await fetch(base + path, {
    method,
    signal,
    body: body && JSON.stringify(body),
    credentials: "omit",
    referrerPolicy: "origin",
    headers: {
      ...(body && { "Content-Type": "application/json" }),
      ...(session && { Authorization: `Bearer ${session.token}` }),
      ...headers,
    },
  }).catch(unreachable);
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  console.warn(`Turnkeep: ${response.status} ${detail ?? ""}`);
  throw refusalFor(response);
}

async function read(response) {
  return response.status === 204 ? null : response.json().catch(unreachable);
}

function unreachable(error) {
  if (wasAborted(error)) throw error;
  console.warn(`Turnkeep: no answer. Is ${location.origin} among this widget's origins?`);
  throw new Refusal("offline");
}

function wasAborted(error) {
  return error.name === "AbortError";
}

function refusalFor({ status, headers }) {
  const seconds = Number(headers.get("Retry-After"));
  // A rate limit passes within a minute; a spent budget does not.
  if (status === 429 && seconds <= 60) return new Refusal("slow_down", status, seconds || 60);
  const known = { 401: "sign_in", 403: "unavailable", 429: "unavailable", 503: "unavailable" };
  return new Refusal(known[status] ?? "failed", status);
}
