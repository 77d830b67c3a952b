// Numbers, times and names, as people read them.

export const NONE = "–";
const formatter = (options) => new Intl.NumberFormat("en", options).format;
const orNone = (format) => (value) => (value === null || value === undefined ? NONE : format(value));
const significant = formatter({ maximumSignificantDigits: 2 });
const cents = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2 });

export const count = orNone(formatter({ maximumFractionDigits: 0 }));
export const compact = orNone(formatter({ notation: "compact", maximumSignificantDigits: 3 }));
export const percent = orNone(formatter({ style: "percent", maximumSignificantDigits: 2 }));
export const counted = (number, noun, plural = `${noun}s`) => `${count(number)} ${number === 1 ? noun : plural}`;

const SIGNS = new Map([["USD", "$"], ["EUR", "€"], ["GBP", "£"], ["CNY", "¥"], ["JPY", "¥"]]);

export function money(amount, currency) {
  if (amount === null || amount === undefined) return NONE;
  const digits = amount === 0 ? "0" : amount < 0.1 ? significant(amount) : amount < 1000 ? cents(amount) : count(amount);
  return SIGNS.has(currency) ? SIGNS.get(currency) + digits : `${digits} ${currency}`;
}

export const duration = orNone((seconds) => {
  if (seconds <= 0) return "0 s";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.5) return `${significant(seconds)} s`;
  if (seconds < 3570) return `${significant(seconds / 60)} min`;
  return seconds < 172800 ? `${significant(seconds / 3600)} h` : `${count(seconds / 86400)} days`;
});

export const size = (bytes) => (bytes < 1e6 ? `${significant(bytes / 1e3)} KB` : `${significant(bytes / 1e6)} MB`);
export const secondsBetween = (from, to) => (new Date(to) - new Date(from)) / 1000;

export function relative(moment) {
  const seconds = Math.round(secondsBetween(moment, Date.now()));
  if (Math.abs(seconds) < 2) return "just now";
  const rough = Math.abs(seconds) < 60 ? Math.abs(seconds) : Math.round(Math.abs(seconds) / 60) * 60;
  return seconds > 0 ? `${duration(rough)} ago` : `in ${duration(rough)}`;
}

const times = (options) => {
  const { format } = new Intl.DateTimeFormat("en", { hourCycle: "h23", ...options });
  return (moment) => format(new Date(moment));
};
export const clock = times({ hour: "2-digit", minute: "2-digit" });
export const day = times({ month: "short", day: "numeric" });
export const dayAndTime = times({ month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit" });
export const exactly = times({ dateStyle: "medium", timeStyle: "long" });

/** `provider_outage` as "Provider outage". */
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** The start of an id is its time, which neighbours share. */
export const shortId = (id) => `…${id.slice(-8)}`;
