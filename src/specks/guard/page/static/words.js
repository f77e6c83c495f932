// How the page speaks of an inspection, or of an alarm.

export const KINDS = { pass: "good", reject: "bad", fault: "fault" };

export const why = ({ fault, fault_code: code, cause }) =>
  (fault ? `${fault.replaceAll("_", " ")} (code ${code}): ${cause}` : cause);

export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export const count = (number, thing) => `${number.toLocaleString()} ${thing}${number === 1 ? "" : "s"}`;

// Leaves out the values that are empty.
export const query = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value));

// Gives the seconds since 1970 that a datetime-local input holds, or 0.
export const secondsIn = (input) => (input.value ? new Date(input.value) / 1000 : 0);
