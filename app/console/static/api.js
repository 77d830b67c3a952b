// Requests, under the session. Half of its secret is an HttpOnly cookie; the other half, the proof, is kept here and
// sent as a header, which no other site can do. Paths are relative to /console/, and `api/…` leads to the HTTP API.

import { queryString } from "./dom.js";

const PROOF = "llmspool-console-proof";

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Fires "ended" when the server no longer accepts the session. */
export const sessionEvents = new EventTarget();
addEventListener("storage", (event) => event.key === PROOF && location.reload()); // Another tab signed in or out.

async function send(method, path, { body, headers, signal } = {}) {
  const proof = localStorage.getItem(PROOF);
  let response;
  try {
    response = await fetch(path, {
      method,
      cache: "no-store", // Prompts and answers stay out of the browser's cache.
      signal,
      headers: { "x-console-proof": proof ?? "", "content-type": "application/json", ...headers },
      body: body && JSON.stringify(body),
    });
  } catch (error) {
    throw signal?.aborted ? error : new Refused(0, "The API cannot be reached.");
  }
  if (response.ok) return response;
  if (response.status === 401 && proof && proof === localStorage.getItem(PROOF)) {
    localStorage.removeItem(PROOF);
    sessionEvents.dispatchEvent(new Event("ended"));
  }
  const problem = await response.json().catch(() => ({}));
  throw new Refused(response.status, problem.detail ?? problem.error?.message ?? `HTTP ${response.status}`);
}

/** An integer too long for a JavaScript number, such as an id in metadata, keeps its digits when it is printed. */
export function parse(text) {
  if (!JSON.rawJSON || !/[\s:,[]-?\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_name, value, { source }) => (/^-?\d{16,}$/.test(source) ? JSON.rawJSON(source) : value));
}

export const getBlob = async (path, signal) => (await send("GET", path, { signal })).blob();
export const get = async (path, query = {}, signal) =>
  parse(await (await send("GET", path + queryString(query), { signal })).text());
export const post = async (path, body) => (await send("POST", path, { body })).json();

export const mayBeSignedIn = () => localStorage.getItem(PROOF) !== null;

export async function signIn(key) {
  if (!/^[ -~]+$/.test(key)) throw new Refused(401, "A key has only ASCII characters. Was something else pasted?");
  const response = await send("POST", "session", { headers: { authorization: `Bearer ${key}` } });
  localStorage.setItem(PROOF, (await response.json()).proof);
}

export async function signOut() {
  await send("DELETE", "session");
  localStorage.removeItem(PROOF);
}
