import { stored } from "./stored";

export type Theme = "light" | "dark";
export type Zone = "utc" | "local";

const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;

export const theme = stored<Theme>("theme", prefersDark ? "dark" : "light");
export const zone = stored<Zone>("zone", "utc");
