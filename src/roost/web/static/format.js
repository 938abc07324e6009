// Numbers and times as people read them. A figure that is not known is a dash, never a zero.

const UNKNOWN = "–";
const formatter = (options) => {
  const format = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? UNKNOWN : format.format(value));
};

export const whole = formatter({ maximumFractionDigits: 0 });
export const decimal = formatter({ maximumFractionDigits: 1 });
export const money = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
export const gib = (mib) => (mib >= 10240 ? whole : decimal)(mib && mib / 1024);
/** A first word such as us-east1 or limits.max_cpus is a name, and stays as it is. */
export const capital = (text) => text.replace(/^[a-z](?=[a-z]*( |$))/, (letter) => letter.toUpperCase());

export function span(seconds) {
  const [unit, size] = [["d", 86400], ["h", 3600], ["min", 60]].find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.max(0, Math.floor(seconds / size))} ${unit}`;
}

const dated = (options) => {
  const format = new Intl.DateTimeFormat("en-GB", options);
  return (time) => format.format(time * 1000);
};

export const day = dated({ day: "numeric", month: "short" });
export const minute = dated({ hour: "2-digit", minute: "2-digit" });
export const second = dated({ hour: "2-digit", minute: "2-digit", second: "2-digit" });

/** Time since the start of a simulated run, in its two largest units. */
export function elapsed(seconds) {
  const parts = [["d", seconds / 86400], ["h", (seconds / 3600) % 24], ["m", (seconds / 60) % 60], ["s", seconds % 60]];
  const named = parts.filter(([, amount]) => amount >= 1).map(([unit, amount]) => Math.floor(amount) + unit);
  return named.slice(0, 2).join(" ") || "0";
}
