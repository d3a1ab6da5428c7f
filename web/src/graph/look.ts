// Shapes and colours. They are attributes and not styles, so that an exported picture stands alone.
import type { Kind } from "../api/types";
import type { Theme } from "../preferences";

type Family = "process" | "file" | "network" | "channel" | "person";

export interface Palette {
  paper: string;
  ink: string;
  muted: string;
  line: string;
  frame: string;
  accent: string;
  alarm: string;
  /** A fill and an outline. */
  families: Record<Family, [string, string]>;
}

export const PALETTES: Record<Theme, Palette> = {
  light: {
    paper: "#ffffff",
    ink: "#17202e",
    muted: "#505c70",
    line: "#8590a3",
    frame: "#c5ccd8",
    accent: "#2457c5",
    alarm: "#b3261e",
    families: {
      process: ["#e9f0fe", "#5580d6"],
      file: ["#fdf6e3", "#b38a1f"],
      network: ["#e2f6ef", "#24916d"],
      channel: ["#f0f2f6", "#7d889b"],
      person: ["#f5ebfc", "#9a5fc4"],
    },
  },
  dark: {
    paper: "#141922",
    ink: "#e8ecf3",
    muted: "#aab4c5",
    line: "#6f7b90",
    frame: "#3a4456",
    accent: "#8db1ff",
    alarm: "#ff9a90",
    families: {
      process: ["#1d2c4b", "#6d95e6"],
      file: ["#352d17", "#c9a13c"],
      network: ["#14352c", "#3fb58d"],
      channel: ["#262d3a", "#8793a8"],
      person: ["#31223f", "#b481dc"],
    },
  },
};

export const MONO = '"DejaVu Sans Mono", Menlo, Consolas, "Liberation Mono", monospace';
export const SANS = 'system-ui, "Segoe UI", "Liberation Sans", sans-serif';

/** From half the width and the height, and the size of a corner. The centre is at zero. */
type Outline = (w: number, h: number, c: number) => string;

const polygon = (...points: number[]): string => `M${points.join(" ")}Z`;
const rounded = (w: number, h: number, r: number): string =>
  `M${r - w} ${-h}H${w - r}a${r} ${r} 0 0 1 ${r} ${r}V${h - r}a${r} ${r} 0 0 1 ${-r} ${r}` +
  `H${r - w}a${r} ${r} 0 0 1 ${-r} ${-r}V${r - h}a${r} ${r} 0 0 1 ${r} ${-r}Z`;

export const SHAPES: Record<Kind, [Family, Outline]> = {
  process: ["process", (w, h, c) => rounded(w, h, 0.7 * c)],
  unit: [
    "process",
    (w, h, c) => `${rounded(w, h, c / 4)}M${0.7 * c - w} ${-h}V${h}M${w - 0.7 * c} ${-h}V${h}`,
  ],
  file: [
    "file",
    (w, h, c) => `${polygon(-w, -h, w - c, -h, w, c - h, w, h, -w, h)}M${w - c} ${-h}v${c}h${c}`,
  ],
  folder: [
    "file",
    (w, h, c) => polygon(-w, -h, -w / 3, -h, c / 2 - w / 3, c / 3 - h, w, c / 3 - h, w, h, -w, h),
  ],
  socket: ["network", (w, h, c) => polygon(-w, 0, c - w, -h, w - c, -h, w, 0, w - c, h, c - w, h)],
  port: ["network", (w, h, c) => polygon(c - w, 0, -w, -h, w, -h, w - c, 0, w, h, -w, h)],
  pipe: ["channel", (w, h) => rounded(w, h, h)],
  ipc: ["channel", (w, h, c) => polygon(c - w, -h, w, -h, w - c, h, -w, h)],
  memory: ["channel", (w, h) => polygon(-w, -h, w, -h, w, h, -w, h)],
  terminal: ["channel", (w, h, c) => polygon(-w, -h, w, -h, w - c, h, c - w, h)],
  device: ["channel", (w, h, c) => polygon(c - w, -h, w - c, -h, w, h, -w, h)],
  kernel: ["channel", (w, h, c) => polygon(-w, -h, w - c, -h, w, 0, w - c, h, -w, h, c - w, 0)],
  user: [
    "person",
    (w, h, c) =>
      polygon(c - w, -h, w - c, -h, w, c - h, w, h - c, w - c, h, c - w, h, -w, h - c, -w, c - h),
  ],
  login: ["person", (w, h, c) => polygon(-w, -h, w - c, -h, w, 0, w - c, h, -w, h)],
};
