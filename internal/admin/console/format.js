// Figures and times as people read them.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} n */
export const exact = (n) => Math.round(n).toLocaleString("en");

/** @param {number} n */
export const brief = (n) => compact.format(Math.round(n * 100) / 100);

/** @type {(n: number, noun: string) => string} */
export const count = (n, noun) => `${exact(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number | string} time */
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

/** @param {number} n */
export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let i = 0;
  for (; n >= 1000 && i < units.length - 1; i++) n /= 1024;
  return `${i ? Number(n.toPrecision(3)) : Math.round(n)} ${units[i]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds > 0 && seconds < 1) return `${Math.ceil(seconds * 1000)}ms`;
  const parts = Object.entries({ d: seconds / 86400, h: seconds / 3600 % 24, m: seconds / 60 % 60, s: seconds % 60 });
  const first = parts.findIndex(([unit, n]) => n >= 1 || unit === "s");
  return parts.slice(first, first + 2).map(([unit, n]) => Math.floor(n) + unit).join(" ");
}

/** @param {{user: string, remote: string}} client */
export const clientName = ({ user, remote }) => [user, remote].filter(Boolean).join(" @ ");
