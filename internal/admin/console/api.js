// Talking to the broker.

/** A Refusal is an answer from the broker, where any other error is the lack of one. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {{error: string, reason?: string, moved?: number}} failure
   */
  constructor(status, { error, reason, moved }) {
    super(moved === undefined ? error : `${error}. Before that, ${moved} had moved; the others are where they were.`);
    this.status = status;
    this.reason = reason;
  }
}

// A wrong passcode stays wrong until the page is loaded again, so polling ends at the first refusal.
let signedOut = false;

/**
 * route adds the parameters that have a value to a path.
 * @param {string} path
 * @param {Record<string, string | number | undefined>} parameters
 */
export function route(path, parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined && value !== "");
  return `${path}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/**
 * request takes paths as relative, so that the console works behind a proxy's prefix.
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function request(path, options) {
  const url = new URL(path.replace(/^\//, ""), location.origin + location.pathname);
  const response = await fetch(url, { headers: { "X-Requested-With": "fetch" }, signal: AbortSignal.timeout(55_000), ...options });
  if (response.ok) return response;
  signedOut ||= response.status === 401;
  throw new Refusal(response.status, await response.json().catch(() => ({ error: `HTTP ${response.status}` })));
}

/** @type {(path: string, options?: RequestInit) => Promise<any>} */
export const api = async (path, options) => (await request(path, options)).json();

/** @type {(path: string, body?: object) => Promise<any>} */
export const post = (path, body) => api(path, { method: "POST", body: JSON.stringify(body) });

/** @type {(ms: number) => Promise<void>} */
export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

/**
 * poll repeats a task while the tab is in view. It rests in proportion to the time
 * that the task takes, so that a huge broker is asked less often. One slow answer
 * does not count, since the broker may only have been stopped for a while.
 * @param {number} interval in milliseconds
 * @param {() => Promise<boolean>} task reports whether it had an answer
 */
export async function poll(interval, task) {
  for (let before = 0; !signedOut;) {
    const began = performance.now();
    const answered = !document.hidden && await task();
    const took = answered ? performance.now() - began : 0;
    await sleep(Math.min(30_000, Math.max(interval, 10 * Math.min(before, took))));
    before = took;
  }
}
