// The user's display preferences, which the browser remembers.

import { storedValue } from "./storage";

export type Theme = "light" | "dark";
export type TimeZone = "utc" | "local";

const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;

export const theme = storedValue<Theme>("theme", prefersDark ? "dark" : "light");
export const timeZone = storedValue<TimeZone>("zone", "utc");
